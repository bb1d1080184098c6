"""Rows of cells, as a text file or a worksheet holds them."""

Row = tuple[int, list[str]]  # its first line in the file, and its cells


def filled(cells: list[str]) -> list[str]:
    """Returns the cells that are not empty."""
    return [cell for cell in cells if cell]


def filled_width(cells: list[str]) -> int:
    """Counts the cells up to the last that is not empty."""
    width = len(cells)
    while width and not cells[width - 1]:
        width -= 1
    return width


def lines_between(one: Row, other: Row) -> int:
    """Counts the lines of the file that lie between two rows, in either order."""
    (line, cells), (later, _) = sorted((one, other))
    return max(0, later - line - 1 - sum(cell.count("\n") for cell in cells))

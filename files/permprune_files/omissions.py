"""Words the one note on what was left out of a file."""

import itertools

from permprune_core.trees.errors import quoted
from permprune_files import numbers
from permprune_files.rows import Row, filled

_PARTS_NAMED = 8


def omission_notes(name: str, rows: list[Row], block: list[Row], beside: str) -> list[str]:
    """Returns a note on the rows that are not in the block and on the cells `beside` it, if any."""
    kept = {line for line, _ in block} if len(block) < len(rows) else None
    groups = itertools.groupby(rows, lambda row: row[0] in kept) if kept else ()
    parts = [_described(list(own)) for is_kept, own in groups if not is_kept]
    if len(parts) > _PARTS_NAMED:
        parts[_PARTS_NAMED - 1 : -1] = [f"rows in {len(parts) - _PARTS_NAMED:,} more places"]
    parts += filled([beside])
    table = f"The table is in rows {block[0][0]} to {block[-1][0]} of {name}."
    return [f"{table} Left out: {'; '.join(parts)}."] if parts else []


def _described(rows: list[Row]) -> str:
    (first, cells), (last, _) = rows[0], rows[-1]
    sample = quoted(" ".join(filled(cells)))
    if len(rows) == 1:
        return f"row {first}, {sample}"
    like_data = sum(sum(map(numbers.is_number, own)) > 1 for _, own in rows)
    warning = f", {like_data:,} of them with several numbers" * bool(like_data)
    return f"rows {first} to {last}, from {sample} on{warning}"

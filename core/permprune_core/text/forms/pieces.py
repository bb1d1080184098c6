"""Text that is nested as its tree is, and joined once at the end."""

from typing import Any

Pieces = str | list[Any]


def call_pieces(name: str, operands: list[Pieces]) -> Pieces:
    pieces: list[Pieces] = [f"{name}("]
    for operand in operands:
        pieces += (operand, ", ")
    pieces[-1] = ")"
    return pieces


def joined(pieces: Pieces) -> str:
    """Flatten the pieces. Joining at every node would take quadratic time on a deep tree."""
    text, pending = [], [pieces]
    while pending:
        piece = pending.pop()
        if isinstance(piece, str):
            text.append(piece)
        else:
            pending += reversed(piece)
    return "".join(text)

"""Columns' names in a formula: in quotes, as in `2 * 'Mass (kg)'`, or on the left as its target."""

import re
import sys
from collections.abc import Callable, Collection, Container, Iterable
from dataclasses import dataclass
from itertools import accumulate
from typing import Self

from permprune_core.trees.errors import TreeError, quoted

NAME = r"[^\W\d]\w*"
# The quotes of u' = and of f'(x) are primes, and open no name.
_NO_PRIME = r"(?!(?<=[\w)'])'{1,4}\s*[(:=~])"
QUOTED = rf"""(?<!\\){_NO_PRIME}(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`(?:[^`\\]|\\.)*`)"""
is_quoted = re.compile(QUOTED).fullmatch

_ESCAPE = re.compile(r"""\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|[nrt\\'"`])""")
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t"}
_NO_WORD = re.compile(r"[-+*/^<>=!~&|?:(),.\s\d]*")
_UNSPACED_SIGN = re.compile(r"\w[-+*/]\w")  # as in 1/T, which we write as 1 / T
# y, f(x, t), y[i], u', (u)', u[k+1], du/dt or d(u)/dt
_LEFT_SIDE = re.compile(
    r"(?:d?\((?P<bracketed>\w+)\)|(?P<word>\w+))(?P<primes>'*)\s*"
    r"(?P<after>\(\w+(?:\s*,\s*\w+)*\)|\[[^\]]*\]|/\s*d\w+)?"
)
_GENERIC = re.compile(r"[yY]|[fgh][0-9]*\(.*")


def in_quotes(name: str) -> str:
    """Quotes a name with Python's escapes, so that it stays one piece of one line of a file."""
    escapes = {"'": r"\'", ";": r"\x3b"}
    if not has_paired_brackets(name):
        escapes |= {"(": r"\x28", ")": r"\x29"}
    return "'" + "".join(escapes.get(each) or repr(each)[1:-1] for each in name) + "'"


def unquoted(token: str, columns: Container[str]) -> str:
    """Returns the name in a quoted token. A column's own backslashes and quotes need no escape."""
    name = _ESCAPE.sub(_unescaped, token[1:-1]).strip()
    return next((each for each in (name, token[1:-1], token) if each in columns), name)


def _unescaped(escape: re.Match[str]) -> str:
    if len(escape[1]) == 1:
        return _CONTROLS.get(escape[1], escape[1])
    code = int(escape[1][1:], 16)
    return chr(code) if code <= sys.maxunicode else escape[0]


def indexed_name(name: str, columns: Iterable[int]) -> str:
    """Returns one token for a parameter that has a value for each category of these columns."""
    return "@".join([name, *map(str, columns)])


def name_and_index(token: str) -> tuple[str, tuple[int, ...]]:
    """Undoes `indexed_name`. An ordinary parameter has no columns."""
    name, *columns = token.split("@")
    return (name, tuple(map(int, columns))) if all(map(str.isdecimal, columns)) else (token, ())


def has_paired_brackets(name: str) -> bool:
    depths = [0, *accumulate((each == "(") - (each == ")") for each in name)]
    return min(depths) == depths[-1] == 0


def may_stand_bare(name: str) -> bool:
    """Says whether a name is recognised without quotes, which one such as `-` cannot be."""
    is_arithmetic = _NO_WORD.fullmatch(name) and not _UNSPACED_SIGN.search(name)
    return not (is_arithmetic or re.match(r"\W*'", name))


def within_formula_names(columns: Collection[str], functions: Container[str]) -> set[str]:
    """Finds columns such as `P` beside `log(P)`, which need quotes to read back as themselves."""
    found: set[str] = set()
    for name in columns:
        words = re.findall(NAME, name)
        is_known = all(word in columns or word in functions for word in words)
        if is_known and words != [name] and not _UNSPACED_SIGN.search(name):
            found.update(word for word in words if word in columns)
    return found


@dataclass(frozen=True)
class LeftSide:
    """The target of `rate = k * S` or R's `rate ~ k * S`: a name, its change, or an expression."""

    text: str
    is_of_r: bool = False
    name: str = ""
    change_of: str = ""  # `u`, for its derivative or its next step
    is_a_call: bool = False

    @classmethod
    def parse(cls, text: str, is_of_r: bool, is_function: Callable[[str], bool]) -> Self:
        if not (match := _LEFT_SIDE.fullmatch(text)):
            return cls(text, is_of_r, unquoted(text, ()) if is_quoted(text) else "")
        name, after = match["bracketed"] or match["word"], match["after"] or ""
        if after.startswith("/"):
            return cls(text, is_of_r, change_of=match["bracketed"] or name.removeprefix("d"))
        if not name.isidentifier() or (after and is_function(name)):
            return cls(text, is_of_r)
        if match["primes"] or "+" in after:
            return cls(text, is_of_r, change_of=name)
        return cls(text, is_of_r, name, is_a_call=bool(after))

    @property
    def is_an_expression(self) -> bool:
        return not (self.name or self.change_of)

    @property
    def is_generic(self) -> bool:
        """Says whether it is like `y` or `f(x)`, which stand for any target."""
        return bool(_GENERIC.fullmatch(self.name) or _GENERIC.fullmatch(self.text))


def unsolved_left_side_error(left: LeftSide) -> TreeError:
    return TreeError(
        "syntax",
        f"the left side, {quoted(left.text)}, must be a name or a derivative. Solve it for the "
        "target, or make those values the target.",
    )


def target_conflict(left_sides: Iterable[LeftSide], inputs: Collection[str]) -> str | None:
    """Says why these formulas cannot all be for one target that is none of the inputs."""
    targets: dict[tuple[str, str], str] = {}
    for left in left_sides:
        if (left.name or left.text) in inputs:
            return (
                f"the left side, {quoted(left.text)}, names the target, but that column is an "
                "input. Leave it out of the inputs, or remove the left side."
            )
        if not (left.is_generic or left.is_a_call or left.is_an_expression):
            targets[left.name.casefold(), left.change_of] = left.text
    return several_targets_message(list(targets.values())) if len(targets) > 1 else None


def several_targets_message(texts: list[str]) -> str:
    return (
        f"the left sides {quoted(texts[0])} and {quoted(texts[1])} name different targets, but a "
        "run has only one. Give each its own run, or remove the left sides."
    )

"""Column names in quotes, as in `2 * 'Mass (kg)'`, which lets a formula hold any name."""

import re
import sys
from collections.abc import Collection, Container
from itertools import accumulate

# The quotes of u' = and of f'(x) are primes, and open no name.
_NO_PRIME = r"(?!(?<=[\w)'])'{1,4}\s*[(:=~])"
QUOTED = rf"""(?<!\\){_NO_PRIME}(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`(?:[^`\\]|\\.)*`)"""

_QUOTED = re.compile(QUOTED)
_ESCAPE = re.compile(r"""\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|[nrt\\'"`])""")
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t"}
_WORD = re.compile(r"[^\W\d]\w*")
_NO_WORD = re.compile(r"[-+*/^<>=!~&|?:(),.\s\d]*")
_OPENING_QUOTE = re.compile(r"\W*'")
_UNSPACED_SIGN = re.compile(r"\w[-+*/]\w")  # as in 1/T, which we write as 1 / T


def in_quotes(name: str) -> str:
    """Quotes a name with Python's escapes, so that it stays one piece of one line of a file."""
    escaped = ";" if has_paired_brackets(name) else ";()"
    return "'" + "".join(_escaped(character, escaped) for character in name) + "'"


def _escaped(character: str, also: str) -> str:
    if character in also:
        return f"\\x{ord(character):02x}"
    return "\\'" if character == "'" else repr(character)[1:-1]


def has_paired_brackets(name: str) -> bool:
    depths = [0, *accumulate((each == "(") - (each == ")") for each in name)]
    return min(depths) == depths[-1] == 0


def is_quoted(token: str) -> bool:
    return bool(_QUOTED.fullmatch(token))


def unquoted(token: str, columns: Container[str]) -> str:
    """Gives the name in a quoted token. A column's own backslashes and quotes need no escape."""
    name = _ESCAPE.sub(_unescaped, token[1:-1]).strip()
    return next((each for each in (name, token[1:-1], token) if each in columns), name)


def _unescaped(escape: re.Match[str]) -> str:
    if len(escape[1]) == 1:
        return _CONTROLS.get(escape[1], escape[1])
    code = int(escape[1][1:], 16)
    return chr(code) if code <= sys.maxunicode else escape[0]


def may_stand_bare(name: str) -> bool:
    """Says whether a name is recognised without quotes, which one such as `-` cannot be."""
    is_arithmetic = _NO_WORD.fullmatch(name) and not _UNSPACED_SIGN.search(name)
    return not (is_arithmetic or _OPENING_QUOTE.match(name))


def within_formula_names(columns: Collection[str], functions: Container[str]) -> set[str]:
    """Finds the columns that others are named after, as `log(P)` is after `P`.

    They are written in quotes, so that `log('P')` is not read back as that other column.
    """
    found: set[str] = set()
    for name in columns:
        words = _WORD.findall(name)
        is_known = all(word in columns or word in functions for word in words)
        if is_known and words != [name] and not _UNSPACED_SIGN.search(name):
            found.update(word for word in words if word in columns)
    return found

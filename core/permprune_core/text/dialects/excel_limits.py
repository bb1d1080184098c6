"""Excel's limits on a formula, and equal formulas that keep within them."""

import re
from dataclasses import dataclass
from typing import NamedTuple

_MOST_CHARACTERS, _MOST_LEVELS, _MOST_ARGUMENTS = 8192, 64, 255
_LONGEST_DRAFT = 4 * _MOST_CHARACTERS  # rewriting `MAX(a, b)` to `a,b` saves about so much
_TOO_LONG = f"it would pass Excel's limit of {_MOST_CHARACTERS:,} characters"

_TABLE = r"(?:[^\W\d][\w.]{0,254})?"
_CHARACTER = r"(?:'[\[\]']|[^\[\]])"  # an apostrophe escapes a bracket, or itself
REFERENCE = re.compile(rf"{_TABLE}\[(?:\[{_CHARACTER}*+\]|{_CHARACTER})*+\]")

# A text, a table's column, an opening bracket with any function's name, or else a word or a sign.
_TOKEN = re.compile(rf'"[^"]*"|{REFERENCE.pattern}|[\w.]*+\(|[\w.]+|.', re.DOTALL)
_CONNECTIVES = frozenset({"AND", "OR", "XOR"})
_ASSOCIATIVE = _CONNECTIVES | {"MAX", "MIN", "SUM", "PRODUCT"}


class NoCellError(Exception):
    """No cell can hold the formula. The message is a clause that says why."""


class _Style(NamedTuple):
    space: str
    merged: frozenset[str]  # the functions whose nested calls become one


# From the most familiar. IFS comes last, as it needs Excel 2019.
_STYLES = (_Style(" ", _CONNECTIVES), _Style("", _ASSOCIATIVE), _Style("", _ASSOCIATIVE | {"IF"}))


class _Call(NamedTuple):
    """A call or plain brackets. IF has any number of conditions and values, and then the rest."""

    name: str
    arguments: list[str]


_Argument = list[str | _Call]


def within_limits(formula: str) -> str:
    """Give the formula, or an equal one that a cell can hold. Raises `UnwritableError`."""
    check_draft(len(formula))
    tokens = _TOKEN.findall(formula)
    for style in _STYLES:
        if not (excess := exceeded_limit(text := _Rewriter(style).rewritten(tokens))):
            return text
    raise NoCellError(excess)


def check_draft(length: int) -> None:
    """Raise `UnwritableError` if a text of this length is too long to be worth rewriting."""
    if length > _LONGEST_DRAFT:
        raise NoCellError(_TOO_LONG)


def exceeded_limit(formula: str) -> str:
    """Say which limit the formula is past, if any."""
    if len(formula) > _MOST_CHARACTERS:
        return _TOO_LONG
    levels, arguments = [0], [1]  # for each bracket that is open
    for token in _TOKEN.findall(formula):
        if token.endswith("("):
            levels.append(levels[-1] + (token != "("))
            arguments.append(1)
        elif token == ")" and len(levels) > 1:
            del levels[-1], arguments[-1]
        elif token == ",":
            arguments[-1] += 1
        if levels[-1] > _MOST_LEVELS:
            return f"it would pass Excel's limit of {_MOST_LEVELS} levels of nested functions"
        if arguments[-1] > _MOST_ARGUMENTS:
            return f"it would pass Excel's limit of {_MOST_ARGUMENTS} arguments to a function"
    return ""


@dataclass(frozen=True)
class _Rewriter:
    style: _Style

    def rewritten(self, tokens: list[str]) -> str:
        open_calls: list[tuple[str, list[_Argument]]] = [("", [[]])]
        for token in tokens:
            name, arguments = open_calls[-1]
            if token.endswith("("):
                open_calls.append((token[:-1], [[]]))
            elif token == ")":
                open_calls.pop()
                open_calls[-1][1][-1].append(self._call(name, arguments))
            elif token == ",":
                arguments.append([])
            elif token != " " or (self.style.space and arguments[-1]):
                arguments[-1].append(token)
        return self._text(open_calls[0][1][0])

    def _call(self, name: str, arguments: list[_Argument]) -> _Call:
        if name.upper() not in self.style.merged:
            return _Call(name, list(map(self._text, arguments)))
        if name.upper() == "IF":
            return self._chain(*arguments)
        merged = (_arguments_of(name, each) or [self._text(each)] for each in arguments)
        return _Call(name, [text for texts in merged for text in texts])

    def _chain(self, condition: _Argument, then: _Argument, otherwise: _Argument) -> _Call:
        """Go on into the longer branch, so that whatever still nests is at most half as long."""
        test = self._text(condition)
        if _length(_arguments_of("IF", then)) > _length(_arguments_of("IF", otherwise)):
            test, then, otherwise = f"NOT({test})", otherwise, then
        rest = _arguments_of("IF", otherwise) or [self._text(otherwise)]
        return _Call("IF", [test, self._text(then), *rest])

    def _text(self, argument: _Argument) -> str:
        return "".join(each if isinstance(each, str) else self._written(each) for each in argument)

    def _written(self, call: _Call) -> str:
        name, arguments = call
        if name.upper() == "IF" and len(arguments) > 3:
            return self._cases(arguments[:-1], arguments[-1])
        while name.upper() in _ASSOCIATIVE and len(arguments) > _MOST_ARGUMENTS:
            first, rest = arguments[:_MOST_ARGUMENTS], arguments[_MOST_ARGUMENTS:]
            arguments = [self._listed(name, first), *rest]
        return self._listed(name, arguments)

    def _cases(self, pairs: list[str], text: str) -> str:
        """Write IFS calls, each of which ends in the next, and the last in `text`."""
        most = (_MOST_ARGUMENTS // 2 - 1) * 2
        for first in reversed(range(0, len(pairs), most)):
            text = self._listed("IFS", [*pairs[first : first + most], "TRUE()", text])
        return text

    def _listed(self, name: str, arguments: list[str]) -> str:
        return f"{name}({f',{self.style.space}'.join(arguments)})"


def _arguments_of(name: str, argument: _Argument) -> list[str]:
    """Give those of the call to this function that is the whole argument, or else none."""
    match argument:
        case [_Call() as call] if call.name.upper() == name.upper():
            return call.arguments
    return []


def _length(texts: list[str]) -> int:
    return sum(map(len, texts))

"""Excel's limits on a formula, and equal formulas that keep within them."""

import re
from typing import NamedTuple

TABLE = r"(?:[^\W\d][\w.]{0,254})?"
CHARACTER = r"(?:'[\[\]']|[^\[\]])"  # of a column's name; an apostrophe escapes a bracket or itself
REFERENCE = rf"{TABLE}\[(?:\[{CHARACTER}*+\]|{CHARACTER})*+\]"  # as in Table1[@[my col]]
# A text, a table's column, an opening bracket with any function's name, or else a word or a sign.
_TOKEN = re.compile(rf'"[^"]*"|{REFERENCE}|[\w.]*+\(|[\w.]+|.', re.DOTALL)
_MOST_CHARACTERS, _MOST_LEVELS, _MOST_ARGUMENTS = 8192, 64, 255
_LONGEST_DRAFT = 4 * _MOST_CHARACTERS  # rewriting `MAX(a, b)` to `a,b` saves about so much
_TOO_LONG = f"it would pass Excel's limit of {_MOST_CHARACTERS:,} characters"
_CONNECTIVES = {"AND", "OR", "XOR"}
_ASSOCIATIVE = _CONNECTIVES | {"MAX", "MIN", "SUM", "PRODUCT"}


class NoCellError(Exception):
    """No cell can hold the formula. The message is a clause that says why."""


def within_limits(formula: str) -> str:
    """Returns the formula, or an equal one that a cell can hold. Raises `NoCellError`."""
    check_draft(len(formula))
    tokens = _TOKEN.findall(formula)
    # From the most familiar style. IFS comes last, as it needs Excel 2019.
    for space, merged in ((" ", _CONNECTIVES), ("", _ASSOCIATIVE), ("", _ASSOCIATIVE | {"IF"})):
        if not (limit := exceeded_limit(text := _Style(space, merged).rewrite(tokens))):
            return text
    raise NoCellError(limit)


def check_draft(length: int) -> None:
    """Raises `NoCellError` if a text of this length is too long to be worth rewriting."""
    if length > _LONGEST_DRAFT:
        raise NoCellError(_TOO_LONG)


def exceeded_limit(formula: str) -> str:
    """Says which limit the formula is past, if any."""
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


class _Call(NamedTuple):
    """A call or plain brackets. IF has any number of conditions and values, and then the rest."""

    name: str
    arguments: list[str]


_Argument = list[str | _Call]


class _Style(NamedTuple):
    space: str
    merged: set[str]  # the functions whose nested calls become one

    def rewrite(self, tokens: list[str]) -> str:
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
            elif token != " " or (self.space and arguments[-1]):
                arguments[-1].append(token)
        return self._text(open_calls[0][1][0])

    def _call(self, name: str, arguments: list[_Argument]) -> _Call:
        if name.upper() not in self.merged:
            return _Call(name, list(map(self._text, arguments)))
        if name.upper() != "IF":
            return _Call(name, [text for each in arguments for text in self._spread(name, each)])
        # It goes on into the longer branch, so that what still nests is at most half as long.
        test, (then, otherwise) = self._text(arguments[0]), arguments[1:]
        if sum(map(len, _inner("IF", then))) > sum(map(len, _inner("IF", otherwise))):
            test, then, otherwise = f"NOT({test})", otherwise, then
        return _Call("IF", [test, self._text(then), *self._spread("IF", otherwise)])

    def _spread(self, name: str, argument: _Argument) -> list[str]:
        return _inner(name, argument) or [self._text(argument)]

    def _text(self, argument: _Argument) -> str:
        return "".join(each if isinstance(each, str) else self._split(*each) for each in argument)

    def _split(self, name: str, arguments: list[str]) -> str:
        """Writes a call, as several if it has too many arguments."""
        if name.upper() == "IF" and len(arguments) > 3:  # as IFS calls that each end in the next
            (*pairs, text), most = arguments, (_MOST_ARGUMENTS // 2 - 1) * 2
            for first in reversed(range(0, len(pairs), most)):
                text = self._listed("IFS", [*pairs[first : first + most], "TRUE()", text])
            return text
        while name.upper() in _ASSOCIATIVE and len(arguments) > _MOST_ARGUMENTS:
            head, rest = arguments[:_MOST_ARGUMENTS], arguments[_MOST_ARGUMENTS:]
            arguments = [self._listed(name, head), *rest]
        return self._listed(name, arguments)

    def _listed(self, name: str, arguments: list[str]) -> str:
        return f"{name}({f',{self.space}'.join(arguments)})"


def _inner(name: str, argument: _Argument) -> list[str]:
    """Returns the arguments of the call to this function that is the whole argument, if any."""
    match argument:
        case [_Call() as call] if call.name.upper() == name.upper():
            return call.arguments
    return []

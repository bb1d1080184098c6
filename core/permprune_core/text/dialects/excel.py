"""A spreadsheet's formula. `LOG` has base 10, `-x^2` is positive, and `^` groups from the left."""

import re
from collections.abc import Container, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

from permprune_core.text.builder import Symbol, constant_symbol
from permprune_core.text.compiled import Grammar
from permprune_core.text.dialects.infix import InfixNotation, Respelt
from permprune_core.text.names import NAME
from permprune_core.text.printer import Rank, Shape, flattened
from permprune_core.text.tokens import TokenError
from permprune_core.trees.errors import TreeError, quoted
from permprune_core.trees.progress import checkpoint
from permprune_core.trees.tree import Tree

_CELL = re.compile(r"(?i)[a-z]{1,3}[1-9][0-9]{0,6}|r[0-9]*(?:c[0-9]*)?|c[0-9]*|true|false")
_COMMA_NUMBER = re.compile(r"[0-9]++,[0-9]++(?:[eE][-+]?[0-9]++)?+(?!\.)")
_POINT_NUMBER = re.compile(r"[0-9]*\.[0-9]*(?:[eE][-+]?[0-9]+)?")
_CONSTANT_CALL = re.compile(r"(?i:PI|NA|TRUE|FALSE)\s*\(\s*\)")
_TABLE = r"(?:[^\W\d][\w.]{0,254})?"
_CHARACTER = r"(?:'[\[\]']|[^\[\]])"  # an apostrophe escapes a bracket, or itself
_REFERENCE = rf"{_TABLE}\[(?:\[{_CHARACTER}*+\]|{_CHARACTER})*+\]"  # as in Table1[@[my col]]
# Files store `[@x]` as `[[#This Row],[x]]`.
_IN_THIS_ROW = re.compile(
    rf"(?i){_TABLE}\[\s*+(?:@|\[#This Row\]\s*+[,;])\s*+"
    rf"(?:\[({_CHARACTER}++)\]\s*+|({_CHARACTER}++))\]"
)
_LEFT_OUT = "false()"  # for a value that IF was not given; a user's own is put in upper case
_SIGNS = {"=": "==", "<>": "!=", ";": ","}
_REFUSED = {
    "&": "& joins texts. For both conditions, write AND(a, b).",
    "$": "a formula cannot read other cells. Put a column's name or a number there.",
    ":": "a formula cannot read a range of cells. List the columns' names.",
    "%": "write a percentage as a number, such as 0.05.",
}
# The functions for which Excel allows other numbers of arguments than our operators do.
_ARITIES = dict.fromkeys(("AND", "OR", "XOR"), "2 or more")
_ARITIES |= {"IF": "2 or 3", "IFS": "an even number of", "ERF": "1 or 2"}

# A text, a table's column, an opening bracket with any function's name, or else a word or a sign.
_WRITTEN_TOKEN = re.compile(rf'"[^"]*"|{_REFERENCE}|[\w.]*+\(|[\w.]+|.', re.DOTALL)
_MOST_CHARACTERS, _MOST_LEVELS, _MOST_ARGUMENTS = 8192, 64, 255
_LONGEST_DRAFT = 4 * _MOST_CHARACTERS  # rewriting `MAX(a, b)` to `a,b` saves about so much
_TOO_LONG = f"it would pass Excel's limit of {_MOST_CHARACTERS:,} characters"
_CONNECTIVES = {"AND", "OR", "XOR"}
_ASSOCIATIVE = _CONNECTIVES | {"MAX", "MIN", "SUM", "PRODUCT"}


def defined_name(name: str) -> str:
    """Returns a name that Excel allows. It would take `q1` for a cell, so that becomes `q1_`."""
    name = re.sub(r"\W", "_", name.strip())
    return f"_{name}" if name[:1].isdigit() else f"{name}_" if _CELL.fullmatch(name) else name


class ExcelNotation(InfixNotation):
    TOKEN = (
        rf"{_COMMA_NUMBER.pattern}|{InfixNotation.NUMBER.pattern}|{_CONSTANT_CALL.pattern}|"
        rf"{_REFERENCE}|{NAME}(?:\s*\()?|<>|[<>]=|\S"
    )
    AFTER_NAME = r"(?=\s*(?:[-+*/^<>=,;)]|\Z))"
    GRAMMAR = Grammar.INFIX_WITH_SIGNED_BASES
    UNUSUAL = "^"  # every text, as the compiled reader knows none of its other rules
    LEAF_START = re.compile(r"\w|\.[0-9]|\[.")
    PREFIX_RANK = Rank.NUMBER
    POWER_FROM_THE_LEFT = "^"
    STRICT = InfixNotation

    def parse(self, tokens: list[str]) -> Tree:
        """Reads a comma between digits as the rest of the formula says that it must be meant."""
        _refuse_a_second_table(tokens)
        doubtful = [at for at, token in enumerate(tokens) if _COMMA_NUMBER.fullmatch(token)]
        with_points = list(tokens)
        for at in doubtful:
            with_points[at] = tokens[at].replace(",", ".")
        readings = [with_points] if ";" in tokens else [tokens]
        has_other_marks = "," in tokens or ";" in tokens
        if doubtful and not has_other_marks and not any(map(_POINT_NUMBER.fullmatch, tokens)):
            readings.append(with_points)
        trees, faults = [], []
        for reading in readings:
            try:
                trees.append(self.parse_respelt(self._respelt(reading)))
            except TokenError as fault:
                faults.append(fault)
        if not trees:
            raise max(faults, key=lambda fault: fault.token)  # of the reading that got further
        if len(trees) > 1:
            raise TokenError(
                doubtful[0],
                f"{quoted(tokens[doubtful[0]])} could be one number or two arguments. Write every "
                "decimal mark as a point, or put a space after a comma that parts arguments.",
            )
        return trees[0]

    def _respelt(self, tokens: list[str]) -> Respelt:
        found = []
        for at, token in enumerate(tokens):
            if token in _REFUSED:
                raise TokenError(at, _REFUSED[token])
            found += [(plain, at) for plain in self._plain_tokens(token)]
        own_names = {name.upper() for name in self.scope.operators}
        return _with_plain_calls(found[tokens[0] == "=" :], _ARITIES.keys() - own_names)

    def _plain_tokens(self, token: str) -> Sequence[str]:
        if _COMMA_NUMBER.fullmatch(token):  # a decimal comma is a point by now
            return token.partition(",")
        is_truth = token.upper() in ("TRUE", "FALSE") and token not in self.scope.columns
        if is_truth or _CONSTANT_CALL.fullmatch(token):
            return [f"{token.partition('(')[0].strip().upper()}()"]
        return [_SIGNS.get(token, token)]

    def terminal(self, name: str) -> Symbol:
        if name == _LEFT_OUT:  # a number, so that the other branch need not be a truth value
            return constant_symbol("FALSE()", 0.0)
        if name in self.scope.columns:
            plain = name
        elif cell := _IN_THIS_ROW.fullmatch(name):
            plain = re.sub(r"'([\[\]'#@])", r"\1", cell[1] or cell[2]).strip()
        elif re.fullmatch(_REFERENCE, name):
            problem = f"{quoted(name)} is not one cell of the formula's own row, as [@name] is."
            raise TreeError("syntax", problem)
        else:
            default = name[:-1] if re.fullmatch(r"[xX][0-9]+_", name) else name
            plain = self._by_defined_name.get(name, default)
        return replace(self.scope.terminal(plain), label=name)

    @cached_property
    def _by_defined_name(self) -> dict[str, str]:
        return {defined_name(name): name for name in self.scope.columns}

    def column_name(self, column: int) -> str:
        return defined_name(self.scope.column_name(column))

    def shape(self, name: str, unary: bool) -> Shape:
        shape, sign = super().shape(name, unary), {"==": " = ", "!=": " <> "}.get(name)
        return shape._replace(between=(sign, sign)) if sign else shape

    def finish(self, text: str) -> str:
        """Keeps within Excel's limits, unless the formula may have names that Excel lacks."""
        checkpoint()
        if not self.scope.operators and self._awkward.isdisjoint(self._token.findall(text)):
            with suppress(NoCellError):  # the result gets a warning
                return within_limits(f"={text}")
        return f"={text}"


def _refuse_a_second_table(tokens: list[str]) -> None:
    """Raises if the tokens name two tables, whose columns of one name would be read as one."""
    tables: set[str] = set()
    for at, token in enumerate(tokens):
        if _IN_THIS_ROW.fullmatch(token) and (table := token.partition("[")[0]):
            tables.add(table.casefold())
        if len(tables) > 1:
            problem = "a formula can read only one table. Join the tables, and name their columns."
            raise TokenError(at, problem)


def _with_plain_calls(tokens: Respelt, names: Container[str]) -> Respelt:
    """Respells the calls of these functions as calls of our operators."""
    open_calls: list[list[Any]] = [[]]  # the tokens of each, with a list for an inner call
    for token, at in tokens:
        if token.endswith("("):
            open_calls.append([])
        open_calls[-1].append((token, at))
        if token == ")" and len(open_calls) > 1:
            call = open_calls.pop()
            opening, first = call[0]
            if (name := opening[:-1].strip().upper()) in names:
                # A fault in a new token is put down to the call.
                parts = _plain_call(name, call)
                call = [(part, first) if isinstance(part, str) else part for part in parts]
            open_calls[-1].append(call)
    return flattened(open_calls)


def _plain_call(name: str, call: list[Any]) -> list[Any]:
    """Returns new tokens and the old arguments, in the order in which they compute the call."""
    (opening, at), *inside, _ = call
    arguments: list[list[Any]] = [[]]
    for part in inside:
        if part[0] == ",":
            arguments.append([])
        else:
            arguments[-1].append(part)
    match name, arguments:
        case "AND" | "OR" | "XOR", [first, *rest] if rest:  # as AND(AND(a, b), c)
            return [*[opening] * len(rest), first, *(p for each in rest for p in (",", each, ")"))]
        case "IF", [condition, then, *rest] if len(rest) < 2:
            otherwise = rest[0] if rest else []
            return [opening, condition, ",", then or _LEFT_OUT, ",", otherwise or _LEFT_OUT, ")"]
        case "IFS", [*_, last, default] if len(arguments) % 2 == 0:  # as nested IFs
            has_default = [part[0] for part in last] == ["TRUE()"]
            cases = list(zip(arguments[::2], arguments[1::2], strict=True))
            cases = cases[:-1] if has_default else cases
            ifs = [part for test, value in cases for part in ("IF(", test, ",", value, ",")]
            return ["(", *ifs, default if has_default else "NA()", *[")"] * len(cases), ")"]
        case "ERF", [_]:
            return call
        case "ERF", [lower, upper]:  # the integral between them
            return ["(", opening, upper, ")", "-", opening, lower, ")", ")"]
    problem = f"{quoted(name)} takes {_ARITIES[name]} arguments, not {len(arguments)}."
    raise TokenError(at, TreeError("wrong_arity", problem))


class NoCellError(Exception):
    """No cell can hold the formula. The message is a clause that says why."""


def within_limits(formula: str) -> str:
    """Returns the formula, or an equal one that a cell can hold. Raises `NoCellError`."""
    check_draft(len(formula))
    tokens = _WRITTEN_TOKEN.findall(formula)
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
    for token in _WRITTEN_TOKEN.findall(formula):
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

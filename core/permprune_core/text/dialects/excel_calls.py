"""Respells the calls for which Excel allows other numbers of arguments than our operators do."""

from collections.abc import Callable, Container, Iterable
from itertools import chain, zip_longest
from typing import Any, NamedTuple

from permprune_core.text.dialects.algebra import Respelt
from permprune_core.text.tokens import TokenError
from permprune_core.trees.errors import TreeError, quoted

LEFT_OUT = "false()"  # for a value that IF was not given; a user's own is put in upper case

_Parts = list[Any]  # tokens with their numbers, in nested lists that are flattened at the end


class _Call(NamedTuple):
    """A call or plain brackets."""

    opening: str
    at: int
    arguments: list[_Parts]
    ends: _Parts  # the comma or the bracket after each argument

    @property
    def name(self) -> str:
        return self.opening[:-1].strip().upper()

    def as_written(self) -> _Parts:
        ended: Iterable[Any] = zip_longest(self.arguments, self.ends, fillvalue=[])
        return [(self.opening, self.at), *chain(*ended)]

    def spelt(self, *parts: str | _Parts) -> _Parts:
        """Join new tokens, whose faults are put down to this call, and arguments."""
        return [(part, self.at) if isinstance(part, str) else part for part in parts]

    def wrong_arity(self, wanted: str) -> TokenError:
        problem = f"{quoted(self.name)} takes {wanted} arguments, not {len(self.arguments)}."
        return TokenError(self.at, TreeError("wrong_arity", problem))


def with_plain_calls(tokens: Respelt, own_names: Container[str]) -> Respelt:
    """Give the tokens with such calls respelt, but for those that the user has defined."""
    open_calls = [_Call("", 0, [[]], [])]
    for token, at in tokens:
        call, is_inside = open_calls[-1], len(open_calls) > 1
        if token.endswith("("):
            open_calls.append(_Call(token, at, [[]], []))
        elif token == "," and is_inside:
            call.ends.append((token, at))
            call.arguments.append([])
        elif token == ")" and is_inside:
            open_calls.pop().ends.append((token, at))
            respell = None if call.name in own_names else _RESPELLINGS.get(call.name)
            open_calls[-1].arguments[-1].append(respell(call) if respell else call.as_written())
        else:
            call.arguments[-1].append((token, at))
    outermost, *never_closed = open_calls
    return _flattened([outermost.arguments, *(call.as_written() for call in never_closed)])


def _connective(call: _Call) -> _Parts:
    """Make `AND(a, b, c)` into `AND(AND(a, b), c)`."""
    first, *rest = call.arguments
    if not rest:
        raise call.wrong_arity("2 or more")
    return call.spelt(*[call.opening] * len(rest), first, *(call.spelt(",", a, ")") for a in rest))


def _conditional(call: _Call) -> _Parts:
    if len(call.arguments) not in (2, 3):
        raise call.wrong_arity("2 or 3")
    condition, then, otherwise = [*call.arguments, []][:3]
    return call.spelt(
        call.opening, condition, ",", then or LEFT_OUT, ",", otherwise or LEFT_OUT, ")"
    )


def _cases(call: _Call) -> _Parts:
    """Make IFS into nested IFs."""
    if len(call.arguments) % 2:
        raise call.wrong_arity("an even number of")
    cases = list(zip(call.arguments[::2], call.arguments[1::2], strict=True))
    has_default = [part[0] for part in cases[-1][0]] == ["TRUE()"]
    default = cases.pop()[1] if has_default else "NA()"
    openings = (call.spelt("IF(", condition, ",", value, ",") for condition, value in cases)
    return call.spelt("(", *openings, default, *[")"] * len(cases), ")")


def _error_function(call: _Call) -> _Parts:
    """Make `ERF(a, b)`, the integral from a to b, into `(ERF(b) - ERF(a))`."""
    if len(call.arguments) == 1:
        return call.as_written()
    if len(call.arguments) > 2:
        raise call.wrong_arity("1 or 2")
    lower, upper = call.arguments
    return call.spelt("(", call.opening, upper, ")", "-", call.opening, lower, ")", ")")


_RESPELLINGS: dict[str, Callable[[_Call], _Parts]] = {
    **dict.fromkeys(("AND", "OR", "XOR"), _connective),
    **{"IF": _conditional, "IFS": _cases, "ERF": _error_function},
}


def _flattened(parts: _Parts) -> Respelt:
    tokens: Respelt = []
    pending: _Parts = [parts]
    while pending:
        if isinstance(part := pending.pop(), tuple):
            tokens.append(part)
        else:
            pending += reversed(part)
    return tokens

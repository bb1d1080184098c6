"""gplearn's `str(program)`."""

from permprune_core.text.builder import Symbol
from permprune_core.text.dialect import Dialect
from permprune_core.text.dialects.calls import CallNotation
from permprune_core.text.tokens import SIGNED_NUMBER


class _Notation(CallNotation):
    def resolve_leaf(self, text: str) -> Symbol:
        # gplearn prints constants with three decimals, so a column may be called 400.
        if text in self.scope.columns:
            return self.scope.terminal(text)
        return super().resolve_leaf(text)

    def needs_quotes(self, name: str) -> bool:
        return super().needs_quotes(name) and not SIGNED_NUMBER.fullmatch(name)


DIALECT = Dialect(
    "gplearn",
    _Notation,
    functions={
        **{name: name for name in ("add", "sub", "mul", "neg", "abs", "sin", "cos", "tan")},
        "max": "max",
        "min": "min",
        "div": "gplearn_div",
        "inv": "gplearn_inv",
        "log": "gplearn_log",
        "sqrt": "sqrt_abs",
        "sig": "sigmoid",
    },
    position_prefixes=("X",),
    arithmetic=("add", "sub", "mul", "div"),
    variadic=False,
)

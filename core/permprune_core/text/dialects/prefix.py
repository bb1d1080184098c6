"""S-expressions in Koza's style, such as `(+ (% x 2.0) (rlog y))`. Case does not matter."""

import math
import re
from dataclasses import replace

from permprune_core.text.builder import Builder, Symbol, constant_symbol
from permprune_core.text.compiled import Grammar
from permprune_core.text.dialect import Dialect
from permprune_core.text.printer import Shape, call_shape
from permprune_core.text.quoting import QUOTED, has_paired_brackets, in_quotes, may_stand_bare
from permprune_core.text.tokens import (
    SIGNED_NUMBER,
    TextNotation,
    TokenError,
    unbalanced,
    unexpected,
)
from permprune_core.trees.errors import TreeError
from permprune_core.trees.tree import Tree

# In a file, it would open a comment, a quoted name or JSON, or go on in the next line.
_MISREAD_IN_A_FILE = re.compile(r'\A[#"`[{]|[,\\]\Z')
_NUMPY_SCALAR = r"np\.(?:float|u?int)(?:8|16|32|64)\(([^(),]*)\)|np\.(True|False)_"
_numpy_scalar = re.compile(_NUMPY_SCALAR)
_VECTORISED = ("add", "sub", "mul", "neg", "sin", "cos")
_RATIO = re.compile(r"([-+]?[0-9]+)/(0*[1-9][0-9]*)")
_EXPONENT_MARKERS = str.maketrans("dDfFsSlL", "eeeeeeee")


class CallNotation(TextNotation):
    PLAIN_NAME = re.compile(r"[^(),]+")
    AFTER_NAME = r"(?=\s*(?:[,)]|\Z))"
    TOKEN = rf"{QUOTED}{AFTER_NAME}|[^\s(),][^(),]*\(?|[(),]"
    GRAMMAR = Grammar.CALLS

    def parse(self, tokens: list[str]) -> Tree:
        builder = Builder(self.scope.labels)
        calls: list[tuple[Symbol, int]] = []  # still open, each with its token's number
        operands = [0]
        wants_operand = True
        try:
            for at, token in enumerate(tokens):
                if wants_operand:
                    if self.opens_call(token):
                        calls.append((self.function(token), at))
                        operands.append(1)
                    elif token not in ("(", ")", ",", ""):
                        builder.leaf(self.leaf(token))
                        wants_operand = False
                    elif token == ")" and at and self.opens_call(tokens[at - 1]):
                        builder.call(calls[-1][0], 0)  # refused, with the number that it takes
                    elif token or not calls:
                        raise unexpected(token, "a name or a number")
                elif token == "," and calls:
                    operands[-1] += 1
                    wants_operand = True
                elif token == ")":
                    if not calls:
                        raise unbalanced("this ')' closes nothing")
                    function, at = calls.pop()
                    builder.call(function, operands.pop())
                elif token:
                    raise unexpected(token, "',' or ')'" if calls else "the end of the tree")
        except TreeError as error:
            raise TokenError(at, error) from None
        if calls:
            raise TokenError(calls[-1][1], unbalanced("this call is never closed"))
        return builder.finish()

    def needs_quotes(self, name: str) -> bool:
        """Most names stay as the library prints them, as `sepal length (cm)` does."""
        is_one_piece = may_stand_bare(name) and name.isprintable() and has_paired_brackets(name)
        if not is_one_piece or _MISREAD_IN_A_FILE.search(name) or SIGNED_NUMBER.fullmatch(name):
            return True
        return name in self._awkward and self.is_also_an_expression(name)

    def shape(self, name: str, unary: bool) -> Shape:
        return call_shape(name)


class GplearnNotation(CallNotation):
    def resolve_leaf(self, text: str) -> Symbol:
        # gplearn prints constants with three decimals, so a column may be called 400.
        if text in self.scope.columns:
            return self.scope.terminal(text)
        return super().resolve_leaf(text)

    def needs_quotes(self, name: str) -> bool:
        return super().needs_quotes(name) and not SIGNED_NUMBER.fullmatch(name)


GPLEARN = Dialect(
    "gplearn",
    GplearnNotation,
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


class DeapNotation(CallNotation):
    TOKEN = r"np\.\w{1,8}\([^(),]*\)|" + CallNotation.TOKEN
    UNUSUAL = r"np\."

    def resolve_leaf(self, text: str) -> Symbol:
        # DEAP prints NumPy's scalars in a form that it cannot load, so the wrapper is dropped.
        if scalar := _numpy_scalar.fullmatch(text):
            text = (scalar[1] or scalar[2] or "").strip()
        return super().resolve_leaf(text)


DEAP = Dialect(
    "deap",
    DeapNotation,
    functions={
        **{name: name for name in _VECTORISED},
        **{f"v{name}": name for name in _VECTORISED},
        **{name: name for name in ("abs", "tan", "tanh", "atan", "exp", "if_then_else")},
        **{name: name for name in ("lt", "le", "gt", "ge", "eq", "ne", "xor")},
        "and_": "and",
        "or_": "or",
        "not_": "not",
        "max": "max_first",
        "min": "min_first",
        "protectedDiv": "protected_div",
    },
    reserved=("div", "log", "sqrt"),
    position_prefixes=("ARG", "IN"),
    terminals={"True": True, "False": False},
    truth_values=("False", "True"),
    variadic=False,
)


class LispNotation(TextNotation):
    PLAIN_NAME = re.compile(r".*", re.DOTALL)  # other names are written |between bars|
    TOKEN = rf"{QUOTED}|\|[^|]*\||[()]|[^\s()]+"
    GRAMMAR = Grammar.LISP
    UNUSUAL = r"\|"
    AFTER_NAME = ""

    def parse(self, tokens: list[str]) -> Tree:
        builder = Builder(self.scope.labels)
        calls: list[tuple[Symbol, int]] = []  # still open, each with its bracket's number
        operands = [0]
        try:
            for at, token in enumerate(tokens[:-1]):
                if at and tokens[at - 1] == "(":
                    if token in "()":
                        raise unexpected(token, "an operator")
                    calls.append((self.function(token), at - 1))
                    operands.append(0)
                elif token == ")":
                    if not calls:
                        raise unbalanced("this ')' closes nothing")
                    function, at = calls.pop()
                    builder.call(function, operands.pop())
                elif operands == [1]:
                    raise unexpected(token, "the end of the tree")
                else:
                    operands[-1] += 1
                    if token != "(":
                        builder.leaf(self.leaf(token))
        except TreeError as error:
            raise TokenError(at, error) from None
        if calls or tokens[-2:-1] == ["("]:
            at = calls[-1][1] if calls else len(tokens) - 2
            raise TokenError(at, unbalanced("this '(' is never closed"))
        if operands == [0]:
            raise TokenError(0, unexpected("", "a tree"))
        return builder.finish()

    def resolve_leaf(self, text: str) -> Symbol:
        if SIGNED_NUMBER.fullmatch(number := text.translate(_EXPONENT_MARKERS)):
            return constant_symbol(text, float(number))
        if ratio := _RATIO.fullmatch(text):
            return constant_symbol(text, float(ratio[1]) / float(ratio[2]))
        name = text.strip("|").strip()
        known = [*self.scope.columns, *self.scope.constants, *LISP.terminals]
        alike = [other for other in known if other.lower() == name.lower()]
        if name not in known and len(alike) == 1:
            [name] = alike
        return replace(self.scope.terminal(name), label=text)

    def shape(self, name: str, unary: bool) -> Shape:
        return Shape(f"({name} ", (" ", " "), ")")

    def needs_quotes(self, name: str) -> bool:
        """Bars do for any name that has no bar, and would not end a line or open a comment."""
        return "|" in name or ";" in name or not (name.isprintable() and has_paired_brackets(name))

    def column_name(self, column: int) -> str:
        name = self.scope.column_name(column)
        if self.needs_quotes(name):
            return in_quotes(name)
        return name if name.isidentifier() else f"|{name}|"


_LISP_FUNCTIONS = {
    **{"+": "add", "-": "sub", "*": "mul", "/": "div", "expt": "pow", "pow": "pow"},
    **{"%": "protected_div", "rlog": "protected_log", "srt": "sqrt_abs", "iflte": "if_le"},
    **{"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "=": "eq", "/=": "ne", "if": "if_then_else"},
    **{
        name: name
        for name in "neg abs exp log sqrt sin cos tan tanh atan max min and or not".split()
    },
}

LISP = Dialect(
    "lisp",
    LispNotation,
    functions=_LISP_FUNCTIONS,
    overloads={("-", 1): "neg", ("/", 1): "inv", ("log", 2): "log_base"},
    first_position_varies=True,
    position_prefixes=("x", "X"),
    arithmetic=("+", "-", "*", "/"),
    signs_are_binary=False,
    terminals={"pi": math.pi},
)

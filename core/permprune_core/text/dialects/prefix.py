"""Operators before their operands: gplearn's and DEAP's `add(x, 2)`, and Lisp's `(+ x 2)`."""

import re
from dataclasses import replace

from permprune_core.text.builder import Symbol, constant_symbol
from permprune_core.text.compiled import Grammar
from permprune_core.text.names import QUOTED, has_paired_brackets, in_quotes, may_stand_bare
from permprune_core.text.printer import Shape
from permprune_core.text.tokens import SIGNED_NUMBER, Parser, Pending, TextNotation

# In a file, it would open a comment, a quoted name or JSON, or go on in the next line.
_MISREAD_IN_A_FILE = re.compile(r'\A[#"`[{]|[,\\]\Z')
_NUMPY_SCALAR = re.compile(r"np\.(?:float|u?int)(?:8|16|32|64)\(([^(),]*)\)|np\.(True|False)_")
_RATIO = re.compile(r"([-+]?[0-9]+)/(0*[1-9][0-9]*)")
_EXPONENT_MARKERS = str.maketrans("dDfFsSlL", "eeeeeeee")


class _CallNotation(TextNotation):
    PLAIN_NAME = re.compile(r"[^(),]+")
    AFTER_NAME = r"(?=\s*(?:[,)]|\Z))"
    TOKEN = rf"{QUOTED}{AFTER_NAME}|[^\s(),][^(),]*\(?|[(),]"
    GRAMMAR = Grammar.CALLS

    def read_tokens(self, parser: Parser) -> None:
        calls, wants_operand = parser.pending, True
        for token in parser:
            if wants_operand and self.opens_call(token):
                calls.append(Pending(self.function(token), parser.at))
            elif wants_operand and token not in ("(", ")", ",", ""):
                parser.nodes.append((self.leaf(token), 0))
                wants_operand = False
            elif calls and not token:
                raise calls[-1].never_closed("call")
            elif wants_operand:
                if token == ")" and calls and calls[-1].token == parser.at - 1:
                    calls[-1] = Pending(calls[-1].symbol, parser.at, operands=0)
                    parser.pop()  # refuses the call, with the number of arguments that it takes
                raise parser.unexpected("a name or a number")
            elif token == "," and calls:
                calls[-1].operands += 1
                wants_operand = True
            elif token == ")":
                parser.pop()
            elif token:
                raise parser.unexpected("',' or ')'" if calls else "the end of the tree")

    def needs_quotes(self, name: str) -> bool:
        # Most names stay as the library prints them, as `sepal length (cm)` does.
        is_one_piece = may_stand_bare(name) and name.isprintable() and has_paired_brackets(name)
        is_misread = _MISREAD_IN_A_FILE.search(name) or SIGNED_NUMBER.fullmatch(name)
        return bool(is_misread) or not is_one_piece or self.is_also_an_expression(name)


class GplearnNotation(_CallNotation):
    """gplearn prints constants with three decimals, so a column may be called 400."""

    def number(self, text: str) -> Symbol | None:
        return None if text in self.scope.columns else super().number(text)

    def needs_quotes(self, name: str) -> bool:
        return super().needs_quotes(name) and not SIGNED_NUMBER.fullmatch(name)


class DeapNotation(_CallNotation):
    """DEAP prints NumPy's scalars in a form that it cannot load, so their wrapper is dropped."""

    TOKEN = r"np\.\w{1,8}\([^(),]*\)|" + _CallNotation.TOKEN
    UNUSUAL = r"np\."

    def terminal(self, name: str) -> Symbol:
        if scalar := _NUMPY_SCALAR.fullmatch(name):
            name = (scalar[1] or scalar[2] or "").strip()
        return self.number(name) or self.scope.terminal(name)


class LispNotation(TextNotation):
    """S-expressions in Koza's style, in which letter case does not matter."""

    PLAIN_NAME = re.compile(r".*", re.DOTALL)  # other names are written |between bars|
    TOKEN = rf"{QUOTED}|\|[^|]*\||[()]|[^\s()]+"
    GRAMMAR = Grammar.LISP
    UNUSUAL = r"\|"

    def read_tokens(self, parser: Parser) -> None:
        calls = parser.pending
        for token in parser:
            if token == ")":
                parser.pop()
            elif token and parser.nodes and not calls:
                raise parser.unexpected("the end of the tree")
            elif token:
                if calls:
                    calls[-1].operands += 1
                self._read_operand(token, parser)
            elif not (parser.nodes or calls):
                raise parser.unexpected("a tree")

    def _read_operand(self, token: str, parser: Parser) -> None:
        if token != "(":
            parser.nodes.append((self.leaf(token), 0))
        elif (name := parser.advance()) in ("(", ")"):
            raise parser.unexpected("an operator")
        elif name or not parser.pending:  # the text may end here, with this bracket open
            parser.pending.append(Pending(self.function(name) if name else None, parser.at - 1, 0))

    def number(self, text: str) -> Symbol | None:
        if SIGNED_NUMBER.fullmatch(number := text.translate(_EXPONENT_MARKERS)):
            return constant_symbol(text, float(number))
        ratio = _RATIO.fullmatch(text)
        return constant_symbol(text, float(ratio[1]) / float(ratio[2])) if ratio else None

    def terminal(self, name: str) -> Symbol:
        scope, bare = self.scope, name.strip("|").strip()
        known = [*scope.columns, *scope.constants, *scope.dialect.terminals]
        alike = [other for other in known if other.lower() == bare.lower()]
        return replace(scope.terminal(alike[0] if len(alike) == 1 else bare), label=name)

    def shape(self, name: str, unary: bool) -> Shape:
        return Shape(f"({name} ", (" ", " "))

    def needs_quotes(self, name: str) -> bool:
        # Bars do for any name that has no bar, and would not end a line or open a comment.
        return "|" in name or ";" in name or not (name.isprintable() and has_paired_brackets(name))

    def column_name(self, column: int) -> str:
        if self.needs_quotes(name := self.scope.column_name(column)):
            return in_quotes(name)
        return name if name.isidentifier() else f"|{name}|"

"""A C99 function. Users' text appears only in the opening comment, where it cannot end that."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise

from permprune_core.text.forms.program import Program
from permprune_core.trees.decision_tree import Split, classes_of
from permprune_core.trees.labels import Key, Label, canonical
from permprune_core.trees.operators import FUNCTIONS
from permprune_core.trees.times import is_clock

# What the table's C expressions call beside math.h, as parameters and result.
_HELPERS = {
    "choose": ("abc", "a != 0 ? b : c"),
    "finite_or": ("ab", "isfinite(a) ? a : b"),
    "power": ("ab", "b == 2 ? a * a : pow(a, b)"),
    "floored_mod": (
        "ab",
        "fmod(a, b) == 0 ? copysign(0.0, b) : fmod(a, b) + ((fmod(a, b) < 0) != (b < 0) ? b : 0.0)",
    ),
}


class CProgram(Program):
    DECLARATION, ASSIGNMENT = "double {} = {};", "{} = {};"

    def source(self) -> str:
        inputs = {column: self.scaled(column, f"x[{at}]") for column, at in self.places.items()}
        lines = [f"const double x{at} = {text};" for at, text in inputs.items()] or ["(void)x;"]
        if self.predictions:
            lines += self._routing()
        else:
            assignments, result = self.statements()
            lines += [*assignments, f"return {result};"]
        comment = "/* " + "\n * ".join(self._comment()) + "\n */\n#include <math.h>"
        predict = _block("double predict(const double *x)", lines)
        return "\n\n".join([comment, *self.functions.values(), predict]) + "\n"

    def number(self, value: float) -> str:
        return repr(float(value)).replace("inf", "INFINITY").replace("nan", "NAN")

    def code(self, column: int, category: str) -> float:
        return _codes(self.categories[column].values())[canonical(category)]

    def operator_source(self, name: str) -> str:
        operator = FUNCTIONS[name]
        source = operator.guarded_in_c(operator.c, "fallback").replace("NOT_A_NUMBER", "NAN")
        for helper, (parameters, result) in _HELPERS.items():
            if f"{helper}(" in source:
                self.functions[helper] = self.function(helper, parameters, [], result)
        return source

    def function(self, name: str, parameters: Sequence[str], lines: list[str], result: str) -> str:
        words = set(re.findall(r"\w+", " ".join([*lines, result])))
        unused = [f"(void){each};" for each in parameters if each not in words]
        head = f"static double {name}({', '.join(f'double {each}' for each in parameters)})"
        return _block(head, [*unused, *lines, f"return {result};"])

    def _comment(self) -> Iterator[str]:
        yield f"A model from permprune. predict(x) gives {self.result}."
        if classes := classes_of(self.tree):
            yield f"That is {_legend(classes)}."
        yield "x has these columns, with NAN for a missing value:"
        legends = {self.places[at]: _legend(own.values()) for at, own in self.categories.items()}
        for column, origin in self.origins.items():
            start = "midnight" if is_clock(origin) else "1970 (Unix time)"
            legends[self.places[column]] = f"seconds since {start}"
        for place, name in enumerate(self.names):
            legend = f", as {legends[place]}" if place in legends else ""
            yield f"  x[{place}] {_harmless(name)}{legend}"
        if self.ranges:
            yield "The formula was checked only within these ranges:"
        for column, (low, high) in self.ranges.items():
            yield f"  x[{self.places[column]}] from {low!r} to {high!r}"

    def _routing(self) -> Iterator[str]:
        """Writes a decision tree with jumps, as compilers limit how deep blocks may nest."""
        codes = _codes(classes_of(self.tree) or ())

        def go_to(node: int) -> str:
            if node in self.splits:
                return f"goto node{node};"
            label = self.predictions[node]
            return f"return {self.number(codes[canonical(label)] if codes else float(label))};"

        if not self.splits:
            yield go_to(0)
        for node, (split, column, children) in self.splits.items():
            if node:
                yield f"node{node}:"
            for branch, test in enumerate(self._tests(split, column)):
                if branch != split.missing:
                    yield f"if ({test}) {go_to(children[branch])}"
            yield go_to(children[split.missing])

    def _tests(self, split: Split, column: int) -> list[str]:
        if split.categories:
            codes = _codes(self.categories[column].values())
            return [f"x{column} == {self.number(codes[canonical(c)])}" for c in split.categories]
        x = f"(float)x{column}" if split.float32 else f"x{column}"
        cuts = list(map(self.number, split.cuts))
        middles = [f"{x} > {low} && {x} <= {high}" for low, high in pairwise(cuts)]
        return [f"{x} <= {cuts[0]}", *middles, f"{x} > {cuts[-1]}"]


def _block(head: str, lines: list[str]) -> str:
    indented = (line if line.endswith(":") else f"    {line}" for line in lines)
    return "\n".join([f"{head} {{", *indented, "}"])


def _harmless(label: Label) -> str:
    """Quotes a label without line breaks, ends of comments, or trigraphs."""
    return json.dumps(label).replace("*", r"\u002a").replace("??", r"?\u003f")


def _codes(labels: Collection[Label]) -> dict[Key, float]:
    """Numbers the labels from 0, unless they are all numbers, which stand for themselves."""
    keys = list(map(canonical, labels))
    has_words = any(isinstance(key, str) for key in keys)
    return {key: number if has_words else float(key) for number, key in enumerate(keys)}


def _legend(labels: Collection[Label]) -> str:
    codes = _codes(labels)
    return ", ".join(f"{codes[canonical(each)]:.17g} for {_harmless(each)}" for each in labels)

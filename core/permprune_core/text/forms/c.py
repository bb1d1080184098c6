"""A C99 function. Users' text appears only in the opening comment, where it cannot end that."""

import json
import math
import re
from collections.abc import Iterator, Sequence

from permprune_core.text.dialect import Scope
from permprune_core.text.forms.program import Branching, Input, Interface, Language, Statements
from permprune_core.trees.decision_tree import classes_of
from permprune_core.trees.labels import Label, canonical
from permprune_core.trees.operators import FUNCTIONS, PARAMETERS
from permprune_core.trees.tree import Tree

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


class _C(Language):
    def number(self, value: float) -> str:
        return _number(value)

    def operator(self, name: str) -> str:
        operator = FUNCTIONS[name]
        source = operator.guarded_in_c(operator.c, "fallback").replace("NOT_A_NUMBER", "NAN")
        for helper, (own, result) in _HELPERS.items():
            if f"{helper}(" in source:
                self.functions.setdefault(helper, self.function(helper, own, [], result))
        parameters = PARAMETERS[: operator.arity]
        if plain := re.fullmatch(rf"(\w+)\({', '.join(parameters)}\)", source):
            return plain[1]
        parameters += ("threshold", "fallback") if operator.protection else ()
        self.functions.setdefault(f"op_{name}", self.function(f"op_{name}", parameters, [], source))
        return f"op_{name}"

    def assignment(self, name: str, text: str, is_first: bool) -> str:
        return f"{'double ' * is_first}{name} = {text};"

    def function(self, name: str, parameters: Sequence[str], lines: list[str], result: str) -> str:
        words = set(re.findall(r"\w+", " ".join([*lines, result])))
        unused = [f"(void){each};" for each in parameters if each not in words]
        head = f"static double {name}({', '.join(f'double {each}' for each in parameters)})"
        return _block(head, [*unused, *lines, f"return {result};"])


def to_c(tree: Tree, scope: Scope, interface: Interface) -> str:
    language, classes = _C(scope.own_functions), classes_of(tree) or ()
    lines = [f"const double x{at} = {_read(each)};" for at, each in interface.inputs.items()]
    lines = lines or ["(void)x;"]
    if interface.branchings:
        lines += _routing(interface, classes)
    else:
        variables = {column: f"x{column}" for column in interface.inputs}
        assignments, result = Statements(language).of(tree.nodes, variables)
        lines += [*assignments, f"return {result};"]
    comment = "/* " + "\n * ".join(_about(interface, classes)) + "\n */\n#include <math.h>"
    predict = _block("double predict(const double *x)", lines)
    return "\n\n".join([comment, *language.functions.values(), predict]) + "\n"


def _block(head: str, lines: list[str]) -> str:
    return "\n".join(
        [f"{head} {{", *(line if line.endswith(":") else f"    {line}" for line in lines), "}"]
    )


def _number(value: float) -> str:
    text = repr(float(value))
    return text if math.isfinite(value) else text.replace("inf", "INFINITY").replace("nan", "NAN")


def _read(given: Input) -> str:
    text, unit = f"x[{given.place}]", given.unit
    return (
        text
        if (unit.offset, unit.scale) == (0, 1)
        else f"({text} - {unit.offset!r}) / {unit.scale!r}"
    )


def _harmless(label: Label) -> str:
    """Without line breaks, ends of comments, or trigraphs."""
    return (
        json.dumps(label)
        .replace("*", r"\u002a")
        .replace("??", r"?\u003f")
        .replace("??", r"?\u003f")
    )


def _numbers_for(labels: Sequence[Label]) -> dict[Label, float]:
    """Labels that are all numbers stand for themselves. Others are counted from 0."""
    keys = list(map(canonical, labels))
    if any(isinstance(key, str) for key in keys):
        return {key: number for number, key in enumerate(keys)}
    return {key: float(key) for key in keys}


def _legend(labels: Sequence[Label]) -> str:
    numbers = _numbers_for(labels)
    return ", ".join(f"{numbers[canonical(each)]:.17g} for {_harmless(each)}" for each in labels)


def _about(interface: Interface, classes: Sequence[Label]) -> Iterator[str]:
    yield f"A model from permprune. predict(x) gives {interface.result}."
    if classes:
        yield f"That is {_legend(classes)}."
    yield "x has these columns, with NAN for a missing value:"
    legends = {interface.inputs[at].place: own for at, own in interface.categories.items()}
    for place, name in enumerate(interface.names):
        legend = f", as {_legend(legends[place])}" if place in legends else ""
        yield f"  x[{place}] {_harmless(name)}{legend}"
    if ranged := [(each.place, each.range) for each in interface.inputs.values() if each.range]:
        yield "The formula was checked only within these ranges:"
        yield from (f"  x[{place}] from {low!r} to {high!r}" for place, (low, high) in ranged)


def _routing(interface: Interface, classes: Sequence[Label]) -> Iterator[str]:
    """With jumps, as compilers limit how deep blocks may nest."""
    nodes, numbers = interface.branchings, _numbers_for(classes)

    def going_to(child: int) -> str:
        if nodes[child].split:
            return f"goto node{child};"
        prediction = nodes[child].prediction
        return (
            f"return {_number(numbers[canonical(prediction)] if classes else float(prediction))};"
        )

    if not nodes[0].split:
        yield going_to(0)
    for number, node in enumerate(nodes):
        if node.split:
            yield from [f"node{number}:"] if number else ()
            for branch, condition in enumerate(_conditions(node, interface)):
                if branch != node.split.missing:
                    yield f"if ({condition}) {going_to(node.children[branch])}"
            yield going_to(node.children[node.split.missing])


def _conditions(node: Branching, interface: Interface) -> list[str]:
    split, x = node.split, f"x{node.column}"
    assert split is not None
    if split.categories:
        numbers = _numbers_for(interface.categories[node.column])
        return [f"{x} == {_number(numbers[canonical(each)])}" for each in split.categories]
    x = f"(float){x}" if split.float32 else x
    above, up_to = ([f"{x} {sign} {_number(cut)}" for cut in split.cuts] for sign in (">", "<="))
    middles = [f"{low} && {high}" for low, high in zip(above, up_to[1:], strict=False)]
    return [up_to[0], *middles, above[-1]]

"""The kernels' source, with whatever is generated from Python so that nothing is kept twice."""

import re
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from permprune_core.backend import flips
from permprune_core.backend import steps as backend
from permprune_core.backend.ledger import Verdict
from permprune_core.text.forms.named_nodes import NamedNode, partials
from permprune_core.trees import definition, edits, losses, tree
from permprune_core.trees.losses import LOSSES, Metric, drift_loss
from permprune_core.trees.operators import FUNCTIONS, PARAMETERS, TABLE, Operator
from permprune_gpu import records

LOSS_CODES: dict[Metric, int] = {name: code for code, name in enumerate(LOSSES)}

_FILES = (
    "rows lists operators formulas baseline variants proposals affine differences flips counting "
    "families choosing editing decisions fitting descent"
).split()
_CONSTANTS = {
    backend: "LANES BLOCK_ROWS HOIST_LEVELS RELATIVE_TOLERANCE ERROR_TOLERANCE EPSILON EASING "
    "LEAST_SPREAD_TOLERANCE ALLOWANCE_CAP DRIFT_FACTOR STIFFENING LEAST_DAMPING MOST_DAMPING "
    "LEAST_NEW LEAF_ROUNDING",
    edits: "NO_SOURCE",
    tree: "ABSENT BOOLEAN",
    losses: "SPREAD_TOLERANCE",
    definition: "MOST_PARAMETERS DEFINITION_HEIGHT",
    flips: "EXACT_BITS MOST_TILTS NEGLIGIBLE_EXPONENT",
    records: "STACK_HEIGHT WORD_BITS FLIP_BATCH TABLE_CELLS",
}
_C_TYPES = {dtype: name for name, dtype in records.NUMBERS.items()}

Parameters = dict[str, str]  # the C type of each, by name


def kernel_file(name: str) -> str:
    text = (files("permprune_gpu") / "kernels" / name).read_text(encoding="utf-8")
    return f'#line 1 "{name}"\n{text}'


@cache
def _kernels() -> str:
    return "\n".join(kernel_file(f"{name}.cu") for name in _FILES)


def kernel_source(lanes_header: str) -> str:
    """Returns the whole source. The header defines a lane, and each kernel's entry point."""
    parts = [
        *_constants(),
        lanes_header,
        *_operator_cases(),
        *_loss_cases(),
        _kernels(),
        *_entry_points(),
    ]
    return "\n".join(parts) + "\n"


@cache
def kernel_parameters() -> dict[str, Parameters]:
    found = re.findall(r"^KERNEL (\w+)\(i64 warp, ([^)]*)\)", _kernels(), re.MULTILINE)
    return {name: _parameters(listed.split(",")) for name, listed in found}


@cache
def struct_fields() -> dict[str, Parameters]:
    """Returns the fields of the structs that kernels take as parameters."""
    taken = {kind for parameters in kernel_parameters().values() for kind in parameters.values()}
    found = re.findall(r"^struct (\w+) \{([^}]*)\}", re.sub("//.*", "", _kernels()), re.MULTILINE)
    return {name: _parameters(body.split(";")[:-1]) for name, body in found if name in taken}


def _parameters(declarations: list[str]) -> Parameters:
    pairs = (each.strip().rsplit(maxsplit=1) for each in declarations)
    return {name: kind for kind, name in pairs}


def struct_source(name: str, record: np.dtype[Any]) -> str:
    fields = " ".join(
        f"{_C_TYPES[record[field].base]} {field}{''.join(f'[{n}]' for n in record[field].shape)};"
        for field in record.names or ()
    )
    return f'struct {name} {{ {fields} }}; static_assert(sizeof({name}) == {record.itemsize}, "");'


def _constants() -> Iterator[str]:
    yield "typedef long long i64; typedef unsigned long long u64; typedef unsigned char u8;"
    values = {"LOSS_SQUARED": LOSS_CODES["squared"], "KINDS": len(records.Kind)}
    values |= {f"OP_{operator.name}": code for code, operator in enumerate(TABLE)}
    for home, names in _CONSTANTS.items():
        values |= {name: getattr(home, name) for name in names.split()}
    for kind in (
        flips.Convention,
        flips.Scheme,
        flips.Outcome,
        Verdict,
        records.Kind,
        records.State,
    ):
        values |= {f"{kind.__name__}_{member.name}": member.value for member in kind}
    yield from (f"#define {name.upper()} ({value!r})" for name, value in values.items())
    yield from (struct_source(name, record) for name, record in records.RECORDS.items())


def _operator_cases() -> Iterator[str]:
    operators = list(FUNCTIONS.values())
    arithmetic = [operator for operator in operators if operator.affine_in]
    slopes = (
        f"CASE(2 * {_code(operator)} + {k}, {operator.guarded_in_c(_in_c(partial), '0.0')})"
        for operator in arithmetic
        for k, partial in enumerate(partials(operator.name))
        if PARAMETERS[k] in operator.affine_in
    )
    all_partials = (
        f"CASE(4 * {_code(operator)} + {k}, {operator.guarded_in_c(_in_c(partial), '0.0')})"
        for operator in operators
        for k, partial in enumerate(partials(operator.name))
    )
    variadic = (f"op == {_code(operator)}" for operator in operators if operator.variadic)
    yield f"#define OPERATOR_CASES {' '.join(map(_case, operators))}"
    yield f"#define ARITHMETIC_CASES {' '.join(map(_case, arithmetic))}"
    yield f"#define SLOPE_CASES {' '.join(slopes)}"
    yield f"#define PARTIAL_CASES {' '.join(all_partials)}"
    affine = (
        f"(op == {_code(operator)} && arity == {operator.arity} && (slot) == {k})"
        for operator in arithmetic
        for k in range(operator.arity)
        if PARAMETERS[k] in operator.affine_in
    )
    yield f"#define IS_AFFINE(op, arity, slot) ({' || '.join(affine)})"
    yield f"#define IS_VARIADIC(op) ({' || '.join(variadic)})"


def _loss_cases() -> Iterator[str]:
    """Yields the cases of each `switch` over the losses, and a look-up for each of their traits."""
    rows = list(enumerate(LOSSES.values()))
    cases = (f"CASE({code}, {row.c})" for code, row in rows)
    working = (f"WORKING({code}, {row.working.c})" for code, row in rows if row.working)
    yield f"#define LOSS_CASES {' '.join(cases)}"
    yield f"#define WORKING_CASES {' '.join(working)}"
    traits: dict[str, list[float]] = {
        "POWER": [row.power for _, row in rows],
        "IS_LINEAR": [int(row.link == "linear") for _, row in rows],
        "HAS_CLASSES": [int(row.link == "logit") for _, row in rows],
        "OWN_TOLERANCE": [row.own_tolerance for _, row in rows],
        "OF_DRIFT": [LOSS_CODES[drift_loss(name)] for name in LOSSES],
    }
    for trait, values in traits.items():
        chain = "".join(f"(loss) == {code} ? {own} : " for code, own in enumerate(values) if own)
        yield f"#define LOSS_{trait}(loss) ({chain}0)"


def _code(operator: Operator) -> str:
    return f"OP_{operator.name.upper()}"


def _case(operator: Operator) -> str:
    return f"CASE({_code(operator)}, {operator.guarded_in_c(operator.c, 'fallback')})"


def _in_c(formula: tuple[NamedNode, ...]) -> str:
    """Writes a formula in C, by putting operands into each operator's own expression."""
    stack: list[str] = []
    for term in formula:
        if not term.arity:
            stack.append(term.name or repr(term.value))
            continue
        operands = dict(zip(PARAMETERS, stack[-term.arity :], strict=False))
        words = re.split(r"(\w+)", FUNCTIONS[term.op].c)
        stack[-term.arity :] = ["".join(f"({operands[w]})" if w in operands else w for w in words)]
    return stack[0]


def _entry_points() -> Iterator[str]:
    """Yields each kernel's entry point, whose arguments come as one struct of 8-byte words."""
    for name, parameters in kernel_parameters().items():
        fields = " ".join(f"{kind} {field};" for field, kind in parameters.items())
        arguments = ", ".join(f"given.{field}" for field in parameters)
        yield f"struct {name}_arguments {{ {fields} }};"
        yield (
            f"DEVICE void run_{name}(i64 warp, const {name}_arguments& given) "
            f"{{ {name}(warp, {arguments}); }} ENTRY({name})"
        )

"""Small expressions over a tree's own variables and operators, which could stand in for a node."""

from collections.abc import Iterator
from itertools import combinations, permutations

from permprune_core.algebra.expressions import Expression, number
from permprune_core.algebra.vocabulary import ROLES, Vocabulary

_MOST_VARIABLES, _MOST_IN_SUMS = 6, 4
_MOST_FUNCTIONS = 6
_ONE = number(1.0)


def bank_of(vocabulary: Vocabulary, tree: Expression) -> list[Expression]:
    """The first is the constant 1."""
    by_use = sorted(vocabulary.variables, key=lambda each: -tree.code.count(each.code))
    variables = by_use[:_MOST_VARIABLES]
    functions = [head for head in vocabulary.unary if ROLES[head.op] not in ("neg", "inv")]
    calls = [Expression(head, x) for head in functions[:_MOST_FUNCTIONS] for x in variables]
    return [_ONE, *variables, *calls, *_arithmetic(vocabulary, variables)]


def _arithmetic(vocabulary: Vocabulary, variables: list[Expression]) -> Iterator[Expression]:
    pairs = {
        "mul": [*combinations(variables, 2), *((x, x) for x in variables)],
        "div": [*permutations(variables, 2), *((_ONE, x) for x in variables)],
        "aq": [*((_ONE, x) for x in variables), *((x, x) for x in variables)],
        "add": list(combinations(variables[:_MOST_IN_SUMS], 2)),
        "sub": list(combinations(variables[:_MOST_IN_SUMS], 2)),
    }
    for name, operands in pairs.items():
        if name in vocabulary.operators:
            yield from (vocabulary.call(name, *each) for each in operands)
    if len(variables) == 1 and "mul" in vocabulary.operators:
        [x] = variables
        yield vocabulary.call("mul", vocabulary.call("mul", x, x), x)

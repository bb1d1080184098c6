"""Small expressions that may stand in for a part of a tree."""

from itertools import combinations, permutations

from permprune_core.algebra.expressions import Expression, nodes_of, number
from permprune_core.algebra.vocabulary import Vocabulary
from permprune_core.trees.operators import CODES

_MOST_VARIABLES = _MOST_FUNCTIONS = 6


def bank_of(vocabulary: Vocabulary, tree: Expression) -> list[Expression]:
    """Over the tree's own variables and functions. It starts with 1 and then the variables."""
    by_use = sorted(vocabulary.variables, key=lambda each: -tree.code.count(each.code))
    variables, one = by_use[:_MOST_VARIABLES], number(1.0)
    own = set(nodes_of(tree)["op"].tolist()) - {CODES["neg"]}
    functions = [head for head in vocabulary.unary if head.op in own]
    bank = [Expression(head, x) for head in functions[:_MOST_FUNCTIONS] for x in variables]
    pairs, twins = list(combinations(variables, 2)), [(x, x) for x in variables]
    for name, operands in {
        "mul": pairs + twins,
        "div": [*permutations(variables, 2), *((one, x) for x in variables)],
        "aq": twins + [(one, x) for x in variables],
        "add": pairs,
        "sub": pairs,
    }.items():
        bank += [vocabulary.call(name, *each) for each in operands if name in vocabulary.operators]
    return [one, *variables, *bank]

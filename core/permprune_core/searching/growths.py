"""Moves that grow a formula of power products, each with the starts of its new product."""

import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import combinations, islice

import numpy as np

from permprune_core.algebra.expressions import (
    Expression,
    batch_of,
    expression_of,
    nodes_of,
    subtrees,
)
from permprune_core.algebra.simplifying import Simplifier
from permprune_core.algebra.vocabulary import ROLES, UnwritableError
from permprune_core.fitting.descent import problem_of
from permprune_core.fitting.goals import Goal
from permprune_core.searching import tuning
from permprune_core.searching.loop import Loop, Move, Parent, Ranking, Search
from permprune_core.searching.products import Products, snapped
from permprune_core.searching.score import are_simple
from permprune_core.searching.templates import filled, is_writable
from permprune_core.trees.arrays import Floats, Records
from permprune_core.trees.operators import PRODUCT
from permprune_core.trees.progress import checkpoint

ANGLES = ()  # small multiples in the table's own units, which suit rates of decay too
# Where a move applies, what takes the place of that node `a`, and the sizes at which the new
# product `m` starts. `u` and `v` are the operands of `a`, and `c` is a product of nothing yet.
MOVES: tuple[tuple[str, str, tuple[float, ...] | None], ...] = (
    ("root", "a", None),
    ("root", "m", (1, -1)),
    ("total", "a / (1 + m)", (1, 0.3, -0.1, -0.2)),
    ("total", "a / sqrt(1 + m)", (1, -0.1, -0.2)),
    ("total", "a * sqrt(1 + m)", (1, -0.1, -0.2)),
    ("sum", "a + m", (0.3, -0.3, 0.05, -0.05, 1, -1)),
    ("sum", "a + c", None),
    ("sum", "a + c * sin(m)", ANGLES),
    ("sum", "a + c * cos(m)", ANGLES),
    ("product", "a * (1 + m)", (1, -1, 0.3, -0.3)),
    ("product", "a / (1 + m)", (1, 0.3, -0.1, -0.2, -3)),
    ("product", "a * sqrt(1 + m)", (1, 0.3, -0.1, -0.03)),
    ("product", "a / sqrt(1 + m)", (1, -0.1, -0.2)),
    ("product", "a * square(1 + m)", (-1, -0.5)),
    ("product", "a / square(1 + m)", (-0.3, -3)),
    ("product", "a * exp(m)", (-1, -0.3, 0.3)),
    ("product", "a * log(m)", (1, 3)),
    ("product", "a * tanh(m)", (1,)),
    ("product", "a * (exp(m) - 1)", (1, -1)),
    ("product", "a / (exp(m) - 1)", (1, 0.2)),
    ("product", "a / (1 + c * exp(m))", (1, -1)),
    ("product", "a * sin(m)", ANGLES),
    ("product", "a * cos(m)", ANGLES),
    ("product", "a * square(sin(m))", ANGLES),
    ("bracket", "square(a)", None),
    ("bracket total", "sqrt(a)", None),
    ("bracket", "sqrt(-1 * a)", None),
    ("bracket", "1 / a", None),
    ("bracket", "a ^ 1.01", None),
    ("sin cos", "square(a)", None),
    ("sin cos", "1 / a", None),
    ("sin cos", "1 / square(a)", None),
    ("sin", "cos(u)", None),
    ("cos", "sin(u)", None),
    ("exp", "a - 1", None),
    ("exp", "1 / (a - 1)", None),
    ("exp", "tanh(u)", None),
    ("add sub mul div square sqrt", "u", None),
    ("add", "v", None),
)
# These seldom help, so only more effort tries them. The same goes for the last list.
RARE_MOVES = (("product", "a / square(sin(m))", ANGLES),)
# Here `u` and `v` are variables.
MOVES_OF_VARIABLES = (
    ("product", "a * sin(u)"),
    ("product", "a / sin(u)"),
    ("product", "a * cos(u)"),
    ("product", "a * log(u)"),
    ("product", "a * sin(u - v)"),
    ("product", "a * cos(u - v)"),
    ("root", "a + c * sin(u - v)"),
    ("root", "a + c * cos(u - v)"),
)
RARE_MOVES_OF_VARIABLES = (
    ("product", "a * (1 - cos(u))"),
    ("product", "a / (1 - cos(u))"),
    ("product", "a / (1 + 0.5 * c * cos(u))"),
    ("product", "a / exp(0.5 * c * square(u - v))"),
    ("product", "a * square(u - v)"),
    ("product", "a / (1 + c * square(u - v))"),
)
_SITES = {site for where, _, _ in MOVES for site in where.split()}


class Growing(Search):
    """A search whose formulas are sums of power products, to which its moves add more."""

    def __init__(self, loop: Loop, products: Products, starts: list[Expression]) -> None:
        super().__init__(loop, 0, products.vocabulary, products.positive, starts)
        self.products, self._rng = products, np.random.default_rng(loop.seed)
        self._expanding = Simplifier(products.vocabulary, products.positive, True)
        self.grown: set[bytes] = set()  # the formulas that have been parents
        self._seen: set[tuple[float, str]] = set()
        eye = np.eye(len(products.centres))
        self._lone_variables = [products.product(float(products.unit(row)), row) for row in eye]

    def move_to(self, loop: Loop) -> None:
        self._seen = set()
        super().move_to(loop)

    @property
    def _target_size(self) -> float:
        goal = self.loop.goal
        return float(np.sqrt((np.square(goal.values) * goal.weights).sum()))

    def parent(self, nodes: Records, sample: Goal) -> Parent:
        checkpoint()
        self.grown.add(nodes.tobytes())
        tree = self.products.loosened(expression_of(nodes))
        batch = batch_of([tree], [0], self.loop.like)
        count = problem_of(batch, are_simple(batch), 2 * tuning.MOST_IN_A_GROWTH).counts[0]
        has_room = count + sample.X.shape[1] + 4 <= tuning.MOST_IN_A_GROWTH  # for two more products
        return Parent(self, tree, list(self._moves(tree)) if has_room else [])

    def offspring(self, parent: Parent, ranking: Ranking) -> list[Expression]:
        finalists = self.finalists(parent, ranking)
        return [expression_of(ranking.fitted.tree_at(at).nodes) for at in finalists]

    def written_newcomers(self) -> list[Expression]:
        """Returns them with their exponents rounded, and in their smallest forms."""
        if not self.newcomers:
            return []
        batch = batch_of(self.newcomers, [0] * len(self.newcomers), self.loop.like)
        problem = problem_of(batch, are_simple(batch), tuning.MOST_IN_A_GROWTH)
        batch, losses = snapped(self.loop.goal, problem, self.products)
        trees, sizes = [], np.bincount(batch.tree, batch.nodes["value"] != 0).tolist()
        for at in np.flatnonzero(np.isfinite(losses)).tolist():
            if (key := (sizes[at], f"{losses[at]:.3e}")) in self._seen:
                continue  # many moves lead back to a formula that is known
            self._seen.add(key)
            loose = expression_of(batch.tree_at(at).nodes)
            with suppress(UnwritableError):
                tree = self.products.written(loose, self.simplifier)
                forms = self.simplifier.simplified(tree), self._expanding.simplified(tree)
                trees.append(min(forms, key=lambda form: form.size))
            checkpoint()
        return trees

    def _moves(self, tree: Expression) -> Iterator[Move]:
        """Yields each move of the lists at each node where it applies."""
        parts, products, tuned = subtrees(nodes_of(tree)), self.products, self.loop.tuning
        # A large formula has many moves, and each is costly, so they get fewer starts.
        count = math.ceil(tuned.random_starts * min(1, (tuning.SMALL_FORMULA / tree.size) ** 2))
        hints, angles = _hints(parts), self._angles(count)
        exponents = np.vstack([hints, hints, self._random_exponents(count)])
        moves = MOVES + RARE_MOVES if tuned.is_thorough else MOVES
        of_variables = MOVES_OF_VARIABLES + (RARE_MOVES_OF_VARIABLES if tuned.is_thorough else ())
        for node, (part, sites) in enumerate(zip(parts, _sites(parts), strict=True)):
            if sites.isdisjoint(_SITES):
                continue
            size = self._target_size if "root" in sites else _first_factor(part)
            factor = 0.3 * size if "sum" in sites else 1.0
            small = products.product(factor, np.zeros(len(products.centres)))
            known = dict(zip("mcauv", (small, small, part, *part.operands), strict=False))
            for where, text, sizes in moves:
                if not sites.isdisjoint(where.split()) and (new := self._filled(text, known)):
                    unit = size if where in ("root", "sum") else 1
                    starts = self._sized(exponents, unit * np.array(sizes)) if sizes else angles
                    yield Move(node, new, None if sizes is None else starts)
            for where, text in of_variables:
                for variables in self._variables(part, where, text) if where in sites else ():
                    if new := self._filled(text, known | variables):
                        yield Move(node, new)

    def _filled(self, text: str, known: dict[str, Expression]) -> Expression | None:
        """Returns the template with those parts in it, if the vocabulary can write it."""
        return filled(text, known) if is_writable(text, self.products.vocabulary) else None

    def _variables(
        self, part: Expression, where: str, text: str
    ) -> Iterator[dict[str, Expression]]:
        """Yields each choice of `u` and `v`. A product `a` loses its powers of them."""
        products, width = self.products, len(self.products.centres)
        for columns in islice(combinations(range(width), 1 + ("v" in text)), tuning.MOST_PAIRS):
            known = {
                name: self._lone_variables[at] for name, at in zip("uv", columns, strict=False)
            }
            if where != "product":
                yield known
            elif len(columns) == 2 or part.operands[columns[0]].head.value:
                rest = _exponents(part)
                rest[list(columns)] = 0
                yield known | {"a": products.product(part.head.value, rest)}

    def _random_exponents(self, count: int) -> Floats:
        """Returns rows of small exponents. A column that takes both signs does not divide."""
        columns, random = len(self.products.centres), self._rng.random
        counts = 1 + random((count, 1)) * min(columns, tuning.MOST_IN_A_START) // 1
        is_chosen = random((count, columns)).argsort(axis=1) < counts
        is_positive = np.isin(range(columns), list(self.products.positive))
        signs = np.where((random((count, columns)) < 0.5) & is_positive, -1.0, 1.0)
        return np.asarray(is_chosen * signs * (1 + (random((count, 1)) < 1 / 3)))

    def _sized(self, exponents: Floats, sizes: Floats) -> Floats:
        """Returns the exponents, each row with a factor near one of the sizes, as starts."""
        picks, spreads = self._rng.random((2, len(exponents)))
        factors = sizes[(picks * len(sizes)).astype(np.int64)] * (0.6 + 0.8 * spreads)
        return np.column_stack([exponents, factors])

    def _angles(self, count: int) -> Floats:
        """Returns starts that are variables or products, times small numbers in their own units."""
        alone = np.eye(len(self.products.centres))
        drawn = np.sign(self._random_exponents(count // 2))
        drawn[::2] = np.abs(drawn[::2])
        exponents = np.vstack([alone.repeat(3, axis=0), drawn])
        multiples = np.append(
            np.tile([1, 0.5, 2], len(alone)), np.resize(tuning.ANGLE_MULTIPLES, len(drawn))
        )
        return np.column_stack([exponents, multiples * self.products.unit(exponents)])


def _first_factor(part: Expression) -> float:
    """Returns the size of the part's leading product, as a guess at its own."""
    while part.operands and part.head.op != PRODUCT:
        part = part.operands[0]
    return abs(part.head.value) or 1.0


def _exponents(product: Expression) -> Floats:
    return np.array([power.head.value for power in product.operands])


def _hints(parts: list[Expression]) -> Floats:
    """Returns likely exponents of a missing product, from the fractions of those at hand."""
    exponents = np.array([_exponents(part) for part in parts if part.head.op == PRODUCT])
    leads = np.vstack([exponents - exponents.round(), exponents[1:]])
    sizes = np.abs(leads).max(axis=1, keepdims=True)
    leads = (1.2 * leads / np.maximum(sizes, 0.01)).round()[sizes[:, 0] > 0.01]
    hints = leads[:, None] * np.array([1, 2, -1, -2])[:, None]
    return np.asarray(hints.reshape(-1, exponents.shape[1])[: tuning.MOST_HINTS])


def _sites(parts: list[Expression]) -> list[set[str]]:
    """Returns the kinds of move that apply to each node."""
    above = {id(operand): ROLES[part.head.op] for part in parts for operand in part.operands}
    sites = []
    for part in parts:
        own, outer = ROLES[part.head.op], above.get(id(part))
        is_whole_sum = own in ("add", "sub") and outer not in ("add", "sub")
        is_argument = outer in ("exp", "log", "sin", "cos", "tanh")
        kinds = {"root": not outer, "sum": is_whole_sum or is_argument or not outer}
        kinds["bracket"] = is_whole_sum and not is_argument and bool(outer)
        kinds["total"] = is_whole_sum and not outer
        sites.append({own} | {kind for kind, holds in kinds.items() if holds})
    return sites

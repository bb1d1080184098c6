"""How often `refine` finds the law, on the Feynman problems and ODEBench.

Each problem is a line of JSON with a `name`, the `law`, its `columns` and their `ranges`. It may
have `operon`, which is Operon's fit.
"""

import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import least_squares

import permprune
from benchmarks.corpus import notation_for, read_lines
from benchmarks.host_share import watch_kernels
from benchmarks.laws import predictions
from benchmarks.printing import print_header, print_row
from benchmarks.quality import HARM
from permprune_core.algebra.expressions import Expression, expression_of, nodes_of, number, rebuilt
from permprune_core.fitting.descent import problem_of
from permprune_core.trees.arrays import Floats, Records
from permprune_core.trees.operators import CONSTANT
from permprune_core.trees.table import Table
from permprune_core.trees.tree import Batch
from permprune_cpu.formulas import node_values

# The file, whether it starts from Operon's fit, the noise and the effort.
RUNS = (
    ("feynman", True, 0.01, 1),
    ("odes", True, 0.01, 1),
    ("feynman", False, 0.01, 1),
    ("odes", False, 0.01, 1),
    ("feynman", False, 0.1, 1),
    ("feynman", False, 0.01, 10),
)


@dataclass(frozen=True)
class Law:
    name: str
    formula: str
    operon: str | None
    training: Table
    validation: Table
    test: Table  # without noise
    noise_variance: float
    scales: Floats | float  # in which the test rows' errors are measured
    tolerances: tuple[float, float] = (0.03, 1e-7)  # as a formula stands, and once refitted

    @classmethod
    def of(cls, line: dict[str, Any], noise: float) -> "Law":
        """Draws the rows. The noise is a share of the targets' root mean square, as in SRBench."""
        rng = np.random.default_rng(zlib.crc32(line["name"].encode()))
        names, (lows, highs) = tuple(line["columns"]), np.transpose(line["ranges"])
        tables = []
        for rows, level in ((750, noise), (250, noise), (500, 0)):
            X = rng.uniform(lows, highs, (rows, len(names)))
            y = predictions("infix", line["law"], Table(X, names=names))
            tables.append(
                Table(X, y + rng.normal(size=rows) * level * _root_mean_square(y), names=names)
            )
        training, validation, test = tables
        size, given = _root_mean_square(y), (line["name"], line["law"], line.get("operon"))
        return cls(*given, training, validation, test, noise**2, size)

    def loss(self, formula: str) -> float:
        """Returns the formula's expected loss on new rows with noise, in the law's scale."""
        return self.noise_variance + self.error(formula) ** 2

    def error(self, formula: str) -> float:
        return _root_mean_square(self._errors(Batch.pack([self._folded(formula)])))

    def is_found_in(self, formula: str) -> bool:
        """Returns whether a formula is short, close and, once refitted, exact with every term."""
        nodes, (as_it_stands, refitted) = self._folded(formula), self.tolerances
        problem = problem_of(Batch.pack([nodes]))
        is_short = len(nodes) <= 1.5 * len(self._folded(self.formula)) + 4
        if not (is_short and self.error(formula) < as_it_stands):
            return False
        start = problem.constants(len(problem.free))[0]
        # Constants may be of any size, and one that lies within a far column moves on its scale.
        shares, (lows, highs) = np.ones(len(start)), self.test.limits
        is_a_place = np.isclose(np.abs(start)[:, None], np.abs(lows), 1e-4, 0)
        is_a_place &= np.abs(lows) > 1e4 * (highs - lows)
        units = np.where(is_a_place.any(axis=1), is_a_place @ (highs - lows) * 10, start)

        def errors(shares: Floats) -> Floats:
            return self._errors(problem.holding((start + (shares - 1) * units)[None]))

        if len(start):
            limits = dict.fromkeys(("ftol", "xtol", "gtol"), 1e-15)
            shares = least_squares(errors, shares, method="lm", max_nfev=2000, **limits).x
        return _root_mean_square(errors(shares)) < refitted and bool(all(1000 * abs(shares) > 1))

    @np.errstate(all="ignore")
    def _errors(self, tree: Batch) -> Floats:
        outputs = node_values(self.test.X.T, tree)[-1]
        return np.clip(np.nan_to_num((outputs - self.test.y) / self.scales, nan=1e50), -1e50, 1e50)

    def _folded(self, formula: str) -> Records:
        def folded(head: Any, *operands: Expression) -> Expression:
            tree = Expression(head, *operands)
            if not operands or any(each.head.op != CONSTANT for each in operands):
                return tree
            return number(node_values(self.test.X[:1].T, Batch.pack([nodes_of(tree)]))[-1, 0])

        nodes = notation_for("infix", self.test).read(formula).nodes
        return nodes_of(rebuilt(expression_of(nodes), folded))


def _root_mean_square(values: Floats) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


class Found(NamedTuple):
    chosen: str
    suggested: str
    submitted: str | None
    seconds: float
    kernel_seconds: float
    launches: int


def refined(law: Law, from_operon: bool, effort: float = 1) -> Found:
    """Refines Operon's fit, or else the table alone. The formulas come back in dialect infix."""
    tree, rows = law.operon if from_operon else None, law.validation
    options: Any = {"training": (law.training.X, law.training.y), "columns": rows.names}
    options |= {"dialect": "operon" if from_operon else None, "outputs": ["infix"]}
    refine = permprune.refine  # its modules load here, and not on the clock
    with watch_kernels() as usage:
        [result] = refine(tree, rows.X, rows.y, effort=effort, backend="cpu", **options)
    assert result.suggested is not None
    points = (result, result.front[result.suggested])
    chosen, suggested = (str((point.outputs or {})["infix"]) for point in points)
    return Found(chosen, suggested, tree, usage.seconds, usage.kernel_seconds, usage.launches)


def _row(laws: list[Law], found: list[Found]) -> list[str]:
    pairs = list(zip(laws, found, strict=True))
    chosen = np.mean([law.is_found_in(each.chosen) for law, each in pairs])
    suggested = np.mean([law.is_found_in(each.suggested) for law, each in pairs])
    harms = [
        law.loss(each.chosen) > HARM * law.loss(each.submitted)
        for law, each in pairs
        if each.submitted
    ]
    seconds, in_kernels, launches = np.mean([each[3:] for each in found], axis=0)
    harm = f"{np.mean(harms):.1%}" if harms else ""
    costs = [f"{seconds:.1f}", f"{in_kernels / seconds:.0%}", f"{launches:.0f}"]
    return [f"{chosen:.1%}", f"{suggested:.1%}", harm, *costs]


def report(folder: Path) -> None:
    """Runs the problems of `feynman.jsonl` and `odes.jsonl` in the folder."""
    figures = ("Chosen", "Suggested", "Harm", "Seconds", "In the kernels", "Launches")
    print_header("Laws", "From", "Noise", "`effort`", *figures)
    for name, from_operon, noise, effort in RUNS:
        laws = [Law.of(line, noise) for line in read_lines(folder / f"{name}.jsonl")]
        cells = _row(laws, [refined(law, from_operon, effort) for law in laws])
        start = "Operon's fit" if from_operon else "The table"
        print_row(name, start, f"{noise:.0%}", effort, *cells)

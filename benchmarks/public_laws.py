"""How often `refine` finds the law, on the Feynman problems and ODEBench. It runs on one core."""

import time
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import least_squares

from benchmarks.corpus import notation_for, read_lines
from benchmarks.host_share import Watched
from benchmarks.laws import predictions
from benchmarks.quality import HARM
from permprune._answers import answer_refine, answered
from permprune._requests import refine_request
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

    @classmethod
    def of(cls, line: dict[str, Any], noise: float) -> "Law":
        """The noise is a share of the targets' root mean square, as in SRBench."""
        rng = np.random.default_rng(zlib.crc32(line["name"].encode()))
        names, (lows, highs) = tuple(line["columns"]), np.transpose(line["ranges"])
        tables = []
        for rows, level in ((750, noise), (250, noise), (500, 0)):
            X = rng.uniform(lows, highs, (rows, len(names)))
            y = predictions("infix", line["law"], Table(X, names=names))
            tables.append(Table(X, y + rng.normal(size=rows) * level * _size(y), names=names))
        training, validation, test = tables
        variance = (noise * _size(y)) ** 2
        return cls(
            line["name"], line["law"], line.get("operon"), training, validation, test, variance
        )

    def loss(self, formula: str) -> float:
        """On new rows with noise."""
        return self.noise_variance + _size(self._errors(Batch.pack([self._folded(formula)]))) ** 2

    def is_found_in(self, formula: str) -> bool:
        """It is short and close, and a refit makes it exact without losing a term."""
        nodes, size = self._folded(formula), _size(np.asarray(self.test.y))
        problem = problem_of(Batch.pack([nodes]))
        is_short = len(nodes) <= 1.5 * len(self._folded(self.formula)) + 4
        if not (is_short and _size(self._errors(problem.batch)) < 0.03 * size):
            return False
        start = fitted = problem.constants(len(problem.free))[0]

        def errors(constants: Floats) -> Floats:
            return self._errors(problem.holding(constants[None]))

        if len(start):
            limits = dict.fromkeys(("ftol", "xtol", "gtol"), 1e-15)
            fitted = least_squares(errors, start, method="lm", max_nfev=2000, **limits).x
        return _size(errors(fitted)) < 1e-7 * size and bool(all(1000 * abs(fitted) > abs(start)))

    @np.errstate(all="ignore")
    def _errors(self, tree: Batch) -> Floats:
        outputs = node_values(self.test.X.T, tree)[-1]
        return np.clip(np.nan_to_num(outputs - self.test.y, nan=1e50), -1e50, 1e50)

    def _folded(self, formula: str) -> Records:
        def folded(head: Any, *operands: Expression) -> Expression:
            tree = Expression(head, *operands)
            if not operands or any(each.head.op != CONSTANT for each in operands):
                return tree
            return number(node_values(self.test.X[:1].T, Batch.pack([nodes_of(tree)]))[-1, 0])

        nodes = notation_for("infix", self.test).read(formula).nodes
        return nodes_of(rebuilt(expression_of(nodes), folded))


def _size(values: Floats) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


class Found(NamedTuple):
    chosen: str
    suggested: str
    submitted: str | None
    seconds: float
    kernel_seconds: float
    launches: int


def refined(law: Law, from_operon: bool, effort: float = 1) -> Found:
    """As `permprune.refine` does it, from the arguments to the result."""
    device, tree = Watched(), law.operon if from_operon else None
    backend, rows = device.backend(), law.validation
    options: Any = {"training": (law.training.X, law.training.y), "columns": rows.names}
    options |= {"effort": effort, "outputs": ["infix"]}
    start = time.perf_counter()
    request = RefineRequest.from_arguments(
        tree, rows.X, rows.y, "operon" if from_operon else None, options
    )
    [result] = run_request(backend, request).results
    seconds = time.perf_counter() - start
    assert result.suggested is not None
    points = (result, result.front[result.suggested])
    chosen, suggested = (str((point.outputs or {})["infix"]) for point in points)
    return Found(chosen, suggested, tree, seconds, device.seconds, device.launches)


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
    """The folder has `feynman.jsonl` and `odes.jsonl`."""
    titles = "Laws|From|Noise|Effort|Chosen|Suggested|Harm|Seconds|In the kernels|Launches"
    print(f"| {titles.replace('|', ' | ')} |\n" + "|---" * 10 + "|")
    for name, from_operon, noise, effort in RUNS:
        laws = [Law.of(line, noise) for line in read_lines(folder / f"{name}.jsonl")]
        cells = _row(laws, [refined(law, from_operon, effort) for law in laws])
        start = "Operon's fit" if from_operon else "The table"
        print(f"| {name} | {start} | {noise:.0%} | {effort} | {' | '.join(cells)} |", flush=True)

"""Speed on the CPU, beside other tools. Answers are checked before anything is timed."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import mne
import numpy as np
from scipy import stats

import permprune
from benchmarks import simplify
from benchmarks.corpus import rockett_models
from benchmarks.printing import print_header, print_row, time_text
from benchmarks.timing import random_losses, seconds
from benchmarks.timings import first_generation
from examples.demo import local_server
from permprune_core.trees.arrays import Floats

TESTS, FLIPS = 1000, 10_000
_SCIPY_CELLS = 40_000  # tests times rows in SciPy's sample; its time is in proportion to the tests


class Ratio(NamedTuple):
    work: str
    peer: str
    ours: float  # seconds
    theirs: float


def _scipy_p(d: Floats) -> Floats:
    settings = {"permutation_type": "samples", "alternative": "less", "n_resamples": FLIPS}
    batch = max(1, 2**22 // d.size)
    return stats.permutation_test(
        (d,), np.sum, vectorized=True, batch=batch, axis=-1, rng=0, **settings
    ).pvalue


def _assert_within_sampling_error(ours: Any, theirs: Any) -> None:
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    mean = (ours + theirs) / 2
    assert (np.abs(ours - theirs) <= 5 * np.sqrt(2 * mean * (1 - mean) / FLIPS) + 3 / FLIPS).all()


def _compare(rows: int) -> Iterator[Ratio]:
    reference, candidates = random_losses(TESTS, rows)
    d, sample = candidates - reference, min(TESTS, _SCIPY_CELLS // rows)
    call = partial(permprune.compare, reference, candidates, margin=0, backend="cpu")
    by_row = call(groups=np.arange(rows))  # as SciPy flips, even if a test looks like a series
    _assert_within_sampling_error([result.p for result in by_row[:sample]], _scipy_p(d[:sample]))
    work, ours = f"`compare`, {rows:,} rows", seconds(call)
    yield Ratio(work, "SciPy", ours, seconds(partial(_scipy_p, d[:sample]), 1) * TESTS / sample)
    t_test = partial(mne.stats.permutation_t_test, d.T, FLIPS, tail=-1, verbose=False)
    yield Ratio(work, "MNE", ours, seconds(t_test, 2))


def _prune() -> Iterator[Ratio]:
    models = rockett_models()
    trees, table = [model.tree for model in models], models[0].validation
    options: dict[str, Any] = {"dialect": "infix", "columns": ["x"]}
    call = partial(permprune.prune, trees, table.X, table.y, backend="cpu", **options)

    theirs = [simplify.simplified(model) for model in simplify.sample_of(models)]
    assert not any(each.changed for each in theirs)
    per_tree = float(np.mean([each.seconds for each in theirs]))
    yield Ratio("`prune`, per tree", "SymPy's `simplify`", seconds(call) / len(trees), per_tree)

    with local_server("--backend", "cpu") as url, permprune.Client(url) as client:
        post = partial(client.prune, trees, table.X, table.y, **options)
        assert post() == call()
        over_http, in_process = np.min(
            [(seconds(post, 1), seconds(call, 1)) for _ in range(7)], axis=0
        )
        yield Ratio("`POST /prune`, 150 trees", "the call in process", over_http, in_process)


def _evaluate(rows: int) -> Ratio:
    X, programs = first_generation(rows)
    for program in programs:  # as its text has them
        program.program = [round(n, 3) if isinstance(n, float) else n for n in program.program]
    y = X[:, 0] ** 2
    ours = partial(
        permprune.evaluate, list(map(str, programs)), X, y, dialect="gplearn", backend="cpu"
    )
    expected = [np.mean((program.execute(X) - y) ** 2) for program in programs]
    np.testing.assert_allclose(np.array([result.loss for result in ours()]), expected, rtol=1e-9)
    theirs = seconds(lambda: [program.execute(X).shape for program in programs], 3)
    return Ratio(
        f"`evaluate`, 1,000 trees from text, {rows:,} rows",
        "gplearn's `execute`",
        seconds(ours),
        theirs,
    )


def _ratios() -> Iterator[Ratio]:
    for rows in (20, 200, 2000):
        yield from _compare(rows)
    yield from _prune()
    yield from map(_evaluate, (20, 10_000))


def plot(measured: list[Ratio], path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 5.2), layout="constrained")
    axes = figure.subplots()
    labels = [f"{each.work}, beside {each.peer}".replace("`", "") for each in measured]
    values = [each.theirs / each.ours for each in measured]
    bars = axes.barh(labels, np.subtract(values, 1), left=1, color="#2563b0")
    axes.bar_label(bars, [f"{v:,.{2 if v < 10 else 0}f}" for v in values], padding=3)
    axes.set(xscale="log", xlim=(0.3, 4 * max(values)), xlabel="The peer's time over permprune's")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=100)


def report(plot_path: str | None = None) -> None:
    print_header("Work", "permprune", "Beside", "Its time", "Ratio")
    measured = []
    for ratio in _ratios():
        work, peer, ours, theirs = ratio
        print_row(work, time_text(ours), peer, time_text(theirs), f"{theirs / ours:,.2f}")
        measured.append(ratio)
    if plot_path:
        plot(measured, plot_path)

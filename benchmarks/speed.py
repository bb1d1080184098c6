"""Speed on the CPU, beside other tools. Answers are checked before anything is timed."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import mne
import numpy as np
from gplearn.genetic import SymbolicRegressor
from scipy import stats

import permprune
from benchmarks import simplify
from benchmarks.corpus import rockett_models
from benchmarks.timing import Ratio, random_losses, seconds
from examples.demo import local_server
from permprune_core.trees.arrays import Floats
from permprune_core.trees.table import Table

TESTS, FLIPS = 1000, 10_000
_SCIPY_CELLS = 40_000  # tests times rows in SciPy's sample; its time is in proportion to the tests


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
    _assert_within_sampling_error([result.p for result in call()[:sample]], _scipy_p(d[:sample]))
    work, ours = f"`compare`, {rows:,} rows", seconds(call)
    yield Ratio(work, "SciPy", ours, seconds(partial(_scipy_p, d[:sample]), 1) * TESTS / sample)
    t_test = partial(mne.stats.permutation_t_test, d.T, FLIPS, tail=-1, verbose=False)
    yield Ratio(work, "MNE", ours, seconds(t_test, 2))
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (FLIPS, rows))
    yield Ratio(work, "the bare product", ours, seconds(lambda: signs @ d.T))


_PLAIN: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "neg": np.negative,
    "aq": lambda a, b: a / np.sqrt(1 + b * b),
}


def _plain_outputs(
    nodes: list[dict[str, Any]], x: Floats, fixed: dict[int, float]
) -> dict[int, Floats]:
    outputs: dict[int, Floats] = {}
    stack: list[Floats] = []
    for number, node in reversed(list(enumerate(nodes))):
        if "op" in node:
            value = _PLAIN[node["op"]](
                *[stack.pop() for _ in range(1 if node["op"] == "neg" else 2)]
            )
        else:
            value = x if "variable" in node else np.full_like(x, node["constant"])
        outputs[number] = np.full_like(x, fixed[number]) if number in fixed else value
        stack.append(outputs[number])
    return outputs


def _plain_loop(nodes: list[dict[str, Any]], table: Table) -> dict[int, tuple[float, Floats]]:
    """For each node: evaluate the whole tree with its mean there, and call SciPy."""
    assert table.y is not None
    x, results = table.X[:, 0], {}
    outputs = _plain_outputs(nodes, x, {})
    for number in (number for number, node in enumerate(nodes) if "constant" not in node):
        variant = _plain_outputs(nodes, x, {number: outputs[number].mean()})[0]
        d = (variant - table.y) ** 2 - (outputs[0] - table.y) ** 2
        results[number] = float(_scipy_p(d)), variant - outputs[0]
    return results


def _prune() -> Iterator[Ratio]:
    models = rockett_models()
    trees, table = [model.tree for model in models], models[0].validation
    options: dict[str, Any] = {"dialect": "infix", "columns": ["x"]}
    call = partial(permprune.prune, trees, table.X, table.y, backend="cpu", **options)

    theirs = [simplify.simplified(model) for model in simplify.sample_of(models)]
    assert not any(each.changed for each in theirs)
    per_tree = float(np.mean([each.seconds for each in theirs]))
    yield Ratio("`prune`, per tree", "SymPy's `simplify`", seconds(call) / len(trees), per_tree)

    sample = permprune.evaluate(trees[::50], table.X, outputs=["json"], **options)
    documents: list[Any] = [(result.outputs or {})["json"] for result in sample]
    tested = 0
    for document, result in zip(documents, call(rule="rockett", explain=True)[::50], strict=True):
        loop = _plain_loop(document["nodes"], table)
        # SciPy counts ties, so it differs where an edit changes nothing.
        changed = [p for p in result.proposals or () if np.abs(loop[p.node][1]).min() > 1e-7]
        _assert_within_sampling_error([p.p for p in changed], [loop[p.node][0] for p in changed])
        tested += len(loop)
    all_tests = sum(len(r.proposals or ()) for r in call(rule="rockett", explain=True))
    looped = seconds(lambda: [_plain_loop(document["nodes"], table) for document in documents], 1)
    ours = seconds(partial(call, rule="rockett"))
    yield Ratio(
        "`prune`, rule `rockett`, 150 trees", "a plain loop", ours, looped * all_tests / tested
    )

    with local_server("--backend", "cpu") as url, permprune.Client(url) as client:
        post = partial(client.prune, trees, table.X, table.y, **options)
        assert post() == call()
        over_http, in_process = np.min(
            [(seconds(post, 1), seconds(call, 1)) for _ in range(7)], axis=0
        )
        yield Ratio("`POST /prune`, 150 trees", "the call in process", over_http, in_process)


def _evaluate(rows: int) -> Ratio:
    X = np.random.default_rng(0).uniform(-1, 1, (rows, 5))
    first_generation = SymbolicRegressor(
        population_size=1000, generations=1, init_depth=(4, 6), init_method="full", random_state=0
    )
    programs = first_generation.fit(X[:20], X[:20, 0])._programs[0]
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


def ratios() -> Iterator[Ratio]:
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


def report(plot_path: str | None) -> None:
    print(Ratio.HEADER)
    measured = []
    for ratio in ratios():
        print(ratio, flush=True)
        measured.append(ratio)
    if plot_path:
        plot(measured, plot_path)

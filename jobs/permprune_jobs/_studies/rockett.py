"""`permprune study rockett`: the counterparts of the tables and figures in Rockett (2018)."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, get_args

import numpy as np

from permprune import PruneResult
from permprune_core.text.dialects.packed import NEXT_CONSTANT
from permprune_core.trees.options import Options, Rule
from permprune_core.trees.table import Table
from permprune_jobs._gp.evolution import evolve
from permprune_jobs._gp.problems import FunctionName, sample_function
from permprune_jobs._gp.settings import ROCKETT_OPERATORS, GPSettings
from permprune_jobs._gp.trees import Alphabet, PackedTree
from permprune_jobs._inputs import Service, without_errors
from permprune_jobs._studies.runner import Experiment, Run, Runner, seed_of
from permprune_jobs._studies.writing import (
    NOT_DEFINED,
    grouped,
    markdown_table,
    panels,
    ratio,
    share,
    summary_of,
    with_interval,
    write_summary,
)

RULES: tuple[Rule, ...] = get_args(Rule)
_ALPHABET = Alphabet(ROCKETT_OPERATORS, 1)
CELL = ("training_rows", "function", "node_limit")
SHOWN_CELL = (20, "french", 128)  # the report's Figure 12
_HARM, _DOUBLED, _ROUNDING = 1.1, 2.0, 1e-9
_FORMS = ("constants", "x - x", "other binary", "unary")
Series = dict[str, Callable[[Run], list[int]]]
_COLOURS = ("#bbbbbb", "#4477aa", "#ee7733")


def study(
    runner: Runner,
    functions: Sequence[FunctionName],
    node_limits: Sequence[int],
    training_sizes: Sequence[int],
    count: int,
    evaluations: int,
    seed: int,
) -> Path:
    wanted: dict[str, Experiment] = {}
    # Every cell's first repetition comes first, so that a study cut short is still balanced.
    for number, name, limit, rows in product(range(count), functions, node_limits, training_sizes):
        key = f"{name}/{limit}/{rows}/{number}"
        settings = GPSettings(node_limit=limit, evaluations=evaluations, seed=seed_of(seed, key))
        wanted[key] = partial(_repeat, name, rows, number, settings)
    runs = runner.run({"study": "rockett", "seed": seed, "evaluations": evaluations}, wanted)
    _draw(runner.folder, runs)
    return write_summary(runner.folder, tables(runs))


def _repeat(
    function: FunctionName, training_rows: int, number: int, settings: GPSettings, service: Service
) -> Run:
    """Evolves a tree, and prunes it by every rule."""
    training, validation, test = sample_function(function, settings.seed, training_rows)
    start = time.perf_counter()
    best = evolve(service, Table(*training), settings)
    seconds = time.perf_counter() - start

    def test_loss(tree: Any) -> float | None:
        return without_errors(service.evaluate(tree, *test, **_ALPHABET.reading))[0].loss

    def pruned(rule: Rule, explain: bool = False) -> PruneResult:
        options = {"rule": rule, "seed": settings.seed, "explain": explain, **_ALPHABET.reading}
        return without_errors(service.prune(best.packed(), *validation, **options))[0]

    outcomes = {}
    for rule in RULES:
        start = time.perf_counter()
        result = pruned(rule)
        outcomes[rule] = {
            "seconds": time.perf_counter() - start,
            "nodes": result.nodes_after,
            "test_loss": test_loss(result.tree),
        }
    return {
        "function": function,
        "node_limit": settings.node_limit,
        "training_rows": training_rows,
        "repetition": number,
        "tree": best.packed(),
        "nodes": len(best.codes),
        "test_loss": test_loss(best.packed()),
        "seconds": seconds,
        "rules": outcomes,
        **_events(best, pruned("rockett", explain=True)),
    }


def _events(tree: PackedTree, result: PruneResult) -> dict[str, list[Any]]:
    """Lists the pruned and retained subtrees. As in the report, one inside another counts too."""
    accepted, retained = [], []
    for proposal in result.proposals or ():
        codes = _ALPHABET.subtree(tree, proposal.node).codes
        if proposal.decision in ("applied", "overlapped"):
            event = {"size": len(codes), "form": _form_of(codes), "p": proposal.p}
            accepted.append(event | {"applied": proposal.decision == "applied"})
        elif proposal.p is not None and proposal.p <= Options.alpha:
            retained.append(len(codes))
    return {"accepted": accepted, "retained": retained}


def _form_of(codes: list[int]) -> str | None:
    """Returns a 3-node subtree's kind, as in the report's Tables 3 to 12."""
    if len(codes) != 3:
        return None
    if _ALPHABET.arity[codes[0]] == 1:
        return "unary"
    if codes[1] == codes[2] == NEXT_CONSTANT:
        return "constants"
    is_zero = _ALPHABET.names[codes[0]] == "sub" and codes[1] == codes[2]
    return "x - x" if is_zero else "other binary"


def _nodes_after(run: Run, rule: str = "rockett") -> int:
    return int(run["rules"][rule]["nodes"])


def _prunings(run: Run) -> list[dict[str, Any]]:
    """Returns the accepted edits, but for terminals replaced by their mean, which prune nothing."""
    return [event for event in run["accepted"] if event["size"] > 1]


def _loss_factor(run: Run, rule: str = "rockett") -> float:
    """Returns the test loss after over that before. A loss that is not finite is stored as None."""
    old, new = (
        math.inf if loss is None else loss
        for loss in (run["test_loss"], run["rules"][rule]["test_loss"])
    )
    if math.isclose(old, new, rel_tol=_ROUNDING, abs_tol=1e-24):
        return 1.0
    return new / old if old else math.inf


def _balanced(runs: list[Run]) -> list[Run]:
    """Takes equally many runs of every cell, so that one with more does not outweigh the rest."""
    cells = grouped(sorted(runs, key=lambda run: run["repetition"]), *CELL).values()
    least = min(map(len, cells))
    return [run for cell in cells for run in cell[:least]]


def _median_event(runs: list[Run]) -> str:
    sizes = [[event["size"] for event in _prunings(run)] for run in runs]

    def median(chosen: Any) -> float:
        pooled = [size for number in chosen for size in sizes[number]]
        return float(np.median(pooled)) if pooled else math.nan

    return with_interval(median, len(runs), ".1f")


def _event_share(runs: list[Run], counts: Callable[[dict[str, Any]], bool]) -> str:
    every = list(map(_prunings, runs))
    return ratio([sum(map(counts, own)) for own in every], list(map(len, every)))


def _quartiles(values: list[int]) -> str:
    if not values:
        return NOT_DEFINED
    low, high = np.percentile(values, [25, 75])
    return f"{summary_of(values, '.1f', np.median)}; quartiles {low:g} and {high:g}"


_FIGURES: dict[str, Callable[[list[Run]], object]] = {
    "Trees": len,
    "Median nodes before": lambda runs: _quartiles([run["nodes"] for run in runs]),
    "Median nodes after": lambda runs: _quartiles(list(map(_nodes_after, runs))),
    "Median cut": lambda runs: summary_of(
        [1 - _nodes_after(run) / run["nodes"] for run in runs], ".1%", np.median
    ),
    "Median pruned subtree": _median_event,
    "Prunings of 3 nodes": lambda runs: _event_share(runs, lambda event: event["size"] == 3),
    "Zero p-values": lambda runs: _event_share(runs, lambda event: not event["p"]),
    "Test error unchanged": lambda runs: summary_of([_loss_factor(r) == 1 for r in runs], ".1%"),
    "Pruning time over evolving time": lambda runs: ratio(
        [run["rules"]["rockett"]["seconds"] for run in runs], [run["seconds"] for run in runs]
    ),
}


def _both_ways(title: str, runs: list[Run]) -> str:
    pruned = [run for run in runs if _nodes_after(run) < run["nodes"]]
    rows = ((name, figure(pruned), figure(runs)) for name, figure in _FIGURES.items())
    header = ["Rule `rockett`", "Pruned trees only, as in the report", "All trees"]
    return markdown_table(title, header, rows)


def _rules(title: str, runs: list[Run]) -> str:
    nodes = [run["nodes"] for run in runs]
    removed = {rule: [run["nodes"] - _nodes_after(run, rule) for run in runs] for rule in RULES}
    factors = {rule: np.array([_loss_factor(run, rule) for run in runs]) for rule in RULES}
    rocketts_harm = 100.0 * (factors["rockett"] > _HARM)
    rows = (
        (
            f"`{rule}`",
            ratio(removed[rule], nodes),
            ratio(removed[rule], removed["rockett"], ".2f"),
            summary_of(factors[rule] > _HARM, ".1%"),
            summary_of(100.0 * (factors[rule] > _HARM) - rocketts_harm, "+.1f"),
            summary_of(factors[rule] > _DOUBLED, ".1%"),
        )
        for rule in RULES
    )
    header = ["Rule", "Cut", "Times `rockett`", "Harm", "Points over `rockett`", "Doubled"]
    return markdown_table(f"{title}: the rules on the same {len(runs)} trees", header, rows)


def _sizes(cell: list[Run]) -> str:
    def medians(runs: list[Run]) -> str:
        if not runs:
            return NOT_DEFINED
        old, new = np.median([(run["nodes"], _nodes_after(run)) for run in runs], axis=0)
        return f"{old:g} to {new:g}"

    return f"{medians([r for r in cell if _nodes_after(r) < r['nodes']])} ({medians(cell)})"


def _zeros(cell: list[Run]) -> str:
    pooled = [event for run in cell for event in _prunings(run)]
    kinds = ([e for e in pooled if e["size"] == 3], [e for e in pooled if e["size"] > 3])
    return ", ".join(share(sum(not event["p"] for event in kind), len(kind)) for kind in kinds)


def _sign_test(cell: list[Run]) -> str:
    from scipy import stats  # not at the top, as the workers have no need of it

    factors = np.array(list(map(_loss_factor, cell)))
    better, worse = int((factors < 1).sum()), int((factors > 1).sum())
    p = stats.binomtest(better, better + worse).pvalue if better + worse else 1.0
    return f"{better}/{len(cell) - better - worse}/{worse}, p {p:.2g}"


def _retained(cell: list[Run]) -> str:
    sizes = [size for run in cell for size in run["retained"] if size > 1]
    return f"{len(sizes)}, {share(sum(size < 10 for size in sizes), len(sizes))}"


def _by_cell(title: str, runs: list[Run], entry: Callable[[list[Run]], str]) -> str:
    limits, cells = [n for (n,) in grouped(runs, "node_limit")], grouped(runs, *CELL[1:])
    rows = [
        [name, *(entry(cells[name, n]) if (name, n) in cells else "" for n in limits)]
        for (name,) in grouped(runs, "function")
    ]
    rows.append(["all", *map(entry, grouped(_balanced(runs), "node_limit").values())])
    return markdown_table(title, ["Function", *(f"Limit {limit}" for limit in limits)], rows)


def _make_up(runs: list[Run]) -> str:
    def row(name: str, limit: object, cell: list[Run]) -> list[object]:
        forms = Counter(event["form"] for run in cell for event in _prunings(run))
        of_three = forms.total() - forms[None]
        shares = (share(forms[form], of_three) for form in _FORMS)
        return [name, limit, forms.total(), share(of_three, forms.total()), *shares]

    rows = [row(name, n, cell) for (name, n), cell in grouped(runs, *CELL[1:]).items()]
    header = ["Function", "Limit", "Prunings", "Of 3 nodes", *(f"Of those: {f}" for f in _FORMS)]
    rows.append(row("all", "all", _balanced(runs)))
    return markdown_table("The make-up of 3-node prunings (Tables 3 to 12)", header, rows)


def tables(runs: list[Run]) -> Iterator[str]:
    yield (
        f"# Rockett's study: {len(runs)} runs\n\n"
        "Brackets after a figure hold its 95% bootstrap interval over the runs. Figures over "
        "several cells take equally many runs of each. Cut is nodes removed over nodes evolved. "
        "Harm is the share of trees whose test error rose by more than 10%.\n"
    )
    by_rows = {rows: own for (rows,), own in grouped(runs, "training_rows").items()}
    yield _rules("All cells", _balanced(runs))
    for rows, own in by_rows.items():
        yield _both_ways(f"{rows} training rows", _balanced(own))
        yield _rules(f"{rows} training rows", _balanced(own))
    if shown := grouped(runs, *CELL).get(SHOWN_CELL):
        yield _both_ways("The French curve at limit 128 (Figure 12)", shown)
        yield _rules("The French curve at limit 128", shown)
    fewest = next(iter(by_rows.values()))
    yield f"The next four tables are for {next(iter(by_rows))} training rows.\n"
    title = "Median nodes before and after: pruned trees (all trees) (Figures 2 to 11)"
    yield _by_cell(title, fewest, _sizes)
    yield _make_up(fewest)
    yield _by_cell("Zero p-values: subtrees of 3 nodes, and larger (Table 13)", fewest, _zeros)
    title = "Subtrees that the correction retains, and the share under 10 nodes (Figure 14)"
    yield _by_cell(title, fewest, _retained)
    for rows, own in by_rows.items():
        title = f"Test error better/unchanged/worse with {rows} training rows (Tables 14 and 15)"
        yield _by_cell(f"{title}, and the exact two-sided sign test", own, _sign_test)


def _boxes_by_limit(path: Path, runs: list[Run], meaning: str, series: Series) -> None:
    functions = grouped(runs, "function")
    with panels(path, len(functions), 5, "Node limit", meaning) as every:
        for axes, ((name,), own) in zip(every, functions.items(), strict=True):
            cells, width = grouped(own, "node_limit"), 0.8 / len(series)
            for number, (label, values_of) in enumerate(series.items()):
                axes.boxplot(
                    [[v for run in cell for v in values_of(run)] for cell in cells.values()],
                    positions=np.arange(len(cells)) + (number + 0.5) * width - 0.4,
                    widths=0.85 * width,
                    patch_artist=True,
                    boxprops={"facecolor": _COLOURS[number]},
                    medianprops={"color": "black"},
                    flierprops={"marker": ".", "markersize": 2},
                    label=label,
                )
            axes.set_xticks(range(len(cells)), [limit for (limit,) in cells])
            axes.set_title(name)
            axes.set_yscale("symlog" if len(series) == 1 else "linear")
            axes.set_ylim(bottom=1)
        if len(series) > 1:
            every[0].legend(fontsize="small")


def _parallel_axes(axes: Any, cell: list[Run]) -> None:
    sizes = np.array([(run["nodes"], _nodes_after(run)) for run in cell])
    axes.plot([0, 1], sizes.T, color=_COLOURS[1], alpha=0.25, linewidth=0.7)
    axes.boxplot(sizes, positions=[-0.2, 1.2], widths=0.15, manage_ticks=False)
    axes.set_xticks([0, 1], ["Evolved", "Pruned by rockett"])
    axes.set_xlim(-0.4, 1.4)


def _timings(axes: Any, runs: list[Run]) -> None:
    cells = grouped(runs, "node_limit")
    seconds: dict[str, Callable[[Run], float]] = {
        "Evolving": lambda run: run["seconds"],
        "Pruning, default rule": lambda run: run["rules"]["noninferior"]["seconds"],
        "Pruning, rockett": lambda run: run["rules"]["rockett"]["seconds"],
    }
    for label, of in seconds.items():
        times = [np.percentile(list(map(of, cell)), [25, 50, 75]) for cell in cells.values()]
        low, middle, high = np.transpose(times)
        limits = [limit for (limit,) in cells]
        axes.errorbar(limits, middle, [middle - low, high - middle], marker="o", label=label)
    axes.set_yscale("log")
    axes.legend()


def _draw(folder: Path, runs: list[Run]) -> None:
    """Plots the runs with the fewest training rows. Single figures prefer the French curve."""
    own = next(iter(grouped(runs, "training_rows").values()))
    sizes: Series = {
        "Evolved": lambda run: [run["nodes"]],
        "rockett": lambda run: [_nodes_after(run)],
        "Default rule": lambda run: [_nodes_after(run, "noninferior")],
    }
    _boxes_by_limit(folder / "figures-2-11-sizes.png", own, "Nodes", sizes)
    pruned: Series = {"": lambda run: [event["size"] for event in _prunings(run)]}
    _boxes_by_limit(folder / "figure-13-pruned.png", own, "Nodes in a pruned subtree", pruned)
    retained: Series = {"": lambda run: [size for size in run["retained"] if size > 1]}
    _boxes_by_limit(folder / "figure-14-retained.png", own, "Nodes in a retained subtree", retained)

    cells = grouped(own, *CELL)
    _, name, limit = shown = SHOWN_CELL if SHOWN_CELL in cells else next(iter(cells))
    title = f"{name}, limit {limit}, {len(cells[shown])} runs"
    with panels(folder / "figure-12-pairs.png", 1, 1, title, "Nodes") as [axes]:
        _parallel_axes(axes, cells[shown])
    path, meaning = folder / "figure-15-times.png", "Seconds: median and quartiles"
    with panels(path, 1, 1, f"Node limit, {name}", meaning) as [axes]:
        _timings(axes, grouped(own, "function")[name,])

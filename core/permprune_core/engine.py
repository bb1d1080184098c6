"""Packed trees in, numbers out. Each job runs tile by tile, and no tile size changes a result."""

from dataclasses import dataclass
from itertools import chain

import numpy as np

from permprune_core.arrays import Floats, Records, costed_tiles, even_tiles
from permprune_core.backend import Backend, Rows, Stored, Work, lines_per_tile, load, run
from permprune_core.decisions.reduced_error import (
    count_classes,
    needs_training_counts,
    reduce_error,
    split_prices,
)
from permprune_core.formulas.probes import PROBE_ROWS, make_probes
from permprune_core.options import ROCKETT_RULES, Metric, Options
from permprune_core.pruning.judge import Baseline, Judge
from permprune_core.pruning.ledger import Ledger
from permprune_core.pruning.rockett import prune_in_one_pass
from permprune_core.pruning.rounds import prune_in_rounds
from permprune_core.stats.permutation import p_values, q_values
from permprune_core.table import Table
from permprune_core.threads import side_by_side
from permprune_core.tree import Batch

# With fewer rows than these, `noninferior` makes no tested edits, and no edits at all.
ROWS_FOR_TESTED_EDITS = 20
ROWS_FOR_ANY_EDITS = 10

_CELLS_PER_THREAD = 2**20  # with less, threads spend their time waiting for the interpreter
_ROWS_FOR_EVALUATING_THREADS = 30_000  # likewise, as each NumPy call is then over too soon
_BYTES_IN_CACHES = 2**29  # over all threads


@dataclass(frozen=True)
class Pruned:
    nodes: Records
    loss_before: float
    loss_after: float
    edits: Records
    proposals: Records
    largest_family: int


@dataclass(frozen=True)
class Evaluated:
    losses: Floats | None
    predictions: Floats | None
    leaf_counts: list[Floats] | None  # for each tree, a line per leaf from left to right


def prune_batch(
    backend: Backend, batch: Batch, table: Table, options: Options
) -> Work[list[Pruned]]:
    validation = load(backend, table)
    probes = None
    if options.rule not in ROCKETT_RULES and not batch.decides:
        probes = load(backend, make_probes(table, options.seed))
    distinct, position = batch.distinct()
    tiles, threads = _tiles(backend, distinct, len(table), PROBE_ROWS if probes else 0)
    pieces = (_prune_tile(backend, distinct.tile(t), validation, probes, options) for t in tiles)
    results = list(chain.from_iterable((yield from side_by_side(backend, pieces, threads))))
    yield len(batch) - len(distinct)
    return [results[at] for at in position.tolist()]


def _prune_tile(
    backend: Backend, batch: Batch, validation: Rows, probes: Rows | None, options: Options
) -> Work[list[Pruned]]:
    ledger = Ledger(len(batch), options.explain)
    cache = run(backend, validation, batch)
    before = _mean_losses(backend, validation, cache.outputs, options.loss)
    testable = np.isfinite(before) & (options.rule == "noninferior")
    if options.rule in ROCKETT_RULES:
        trees = yield from prune_in_one_pass(backend, cache, options, ledger)
    elif options.rule == "noninferior" and validation.count < ROWS_FOR_ANY_EDITS and probes:
        trees = batch.unpack()
        yield len(batch)
    else:
        prices = None
        if batch.decides and options.rule == "noninferior":
            # An unpruned decision tree is overfitted, so matching it would be too low a bar.
            testable &= ~needs_training_counts(batch, validation.count)
            prices = split_prices(backend, cache, options)
            batch = reduce_error(backend, cache, testable, prices, options, ledger)
            cache = run(backend, validation, batch)
        judge = Judge(backend, cache, probes, options, prices)
        del cache
        testable &= validation.count >= ROWS_FOR_TESTED_EDITS
        trees = yield from prune_in_rounds(judge, testable, ledger)
    final = _outputs(backend, validation, batch.holding(trees))
    after = _mean_losses(backend, validation, final, options.loss)
    records = (ledger.edits(), ledger.proposals(), ledger.largest_family.tolist())
    return list(map(Pruned, trees, before.tolist(), after.tolist(), *records))


def evaluate_batch(
    backend: Backend,
    batch: Batch,
    table: Table,
    loss: Metric,
    predictions: bool,
    progress: bool = True,
    counted_classes: int = 0,
) -> Work[Evaluated]:
    rows = load(backend, table)
    counts: dict[int, Floats] = {}
    distinct, position = batch.distinct()
    losses, predicted = np.empty(len(distinct)), np.empty((len(distinct), len(table) * predictions))

    def piece(trees: slice) -> Work[None]:
        if counted_classes:
            cache = backend.route(rows, distinct.tile(trees))
            outputs = cache.outputs
            counts.update(
                enumerate(count_classes(backend, cache, table, counted_classes), trees.start)
            )
        else:
            outputs = _outputs(backend, rows, distinct.tile(trees))
        if table.y is not None:
            losses[trees] = _mean_losses(backend, rows, outputs, loss)
        if predictions:
            predicted[trees] = backend.download(outputs)
        yield trees.stop - trees.start if progress else 0

    tiles, threads = _tiles(backend, distinct, len(table))
    if len(table) < _ROWS_FOR_EVALUATING_THREADS:
        threads = 1
    yield from side_by_side(backend, map(piece, tiles), threads)
    if len(distinct) < len(batch):
        losses, predicted = losses[position], predicted[position]
        yield len(batch) - len(distinct) if progress else 0
    return Evaluated(
        None if table.y is None else losses,
        predicted if predictions else None,
        [counts[at] for at in position.tolist()] if counted_classes else None,
    )


def judge_on_holdout(
    backend: Backend, submitted: Batch, pruned: Batch, table: Table, options: Options
) -> Work[Floats]:
    """For each tree: its loss before, its loss after, and the non-inferiority p-value."""
    rows = load(backend, table)
    results = np.empty((len(submitted), 3))
    for trees in _tiles(backend, submitted, len(table))[0]:
        tile = submitted.tile(trees)
        baseline = Baseline(backend, run(backend, rows, tile), options)
        final = _outputs(backend, rows, pruned.tile(trees))
        after = _mean_losses(backend, rows, final, options.loss)
        p = yield from p_values(backend, baseline.differences(final, tile.ids), options)
        results[trees] = np.column_stack([baseline.mean_loss, after, np.nan_to_num(p, nan=1.0)])
        yield 0
    return results


def compare_losses(
    backend: Backend, reference: Floats, candidates: Floats, options: Options
) -> Work[tuple[Floats, Floats]]:
    """The p and q-values of one family of candidates, each a line of losses."""
    weight = backend.upload(np.ones(len(reference)))
    before = backend.upload(reference[None, :])
    allowance = backend.allowances(before, options.margin, False)
    p = np.empty(len(candidates))
    for tile in even_tiles(len(candidates), lines_per_tile(backend, len(reference))):
        ids = np.zeros(tile.stop - tile.start, dtype=np.int64)
        after = backend.upload(candidates[tile])
        differences = backend.differences(weight, before, allowance, after, ids)
        p[tile] = yield from p_values(backend, differences, options)
        yield 0
    p = np.nan_to_num(p, nan=1.0)
    return p, q_values(backend, p, np.array([0, len(p)]), options)


def _tiles(backend: Backend, batch: Batch, rows: int, probes: int = 0) -> tuple[list[slice], int]:
    """The trees of each tile, and how many tiles to work on at once."""
    # A user's own functions may not be safe to call from two threads.
    threads = 1 if batch.own_functions else backend.threads
    threads = max(1, min(threads, len(batch.nodes) * rows // _CELLS_PER_THREAD))
    largest = int(batch.lengths.max(initial=0))
    share = len(batch.nodes) // threads + largest
    nodes = min(lines_per_tile(backend, rows + probes), share)
    affordable = _BYTES_IN_CACHES // (8 * (rows + probes) * max(nodes, largest, 1))
    tiles = list(costed_tiles(batch.lengths, nodes))
    return tiles, min(threads, len(tiles), affordable)


def _outputs(backend: Backend, rows: Rows, batch: Batch) -> Stored:
    return backend.route(rows, batch).outputs if batch.decides else backend.outputs(rows, batch)


def _mean_losses(backend: Backend, rows: Rows, outputs: Stored, loss: Metric) -> Floats:
    return backend.averages(rows, backend.losses(rows, outputs, loss))

"""Prunes and scores a cohort tile by tile. No tile size changes a result."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from permprune_core.backend.flips import plan_for
from permprune_core.backend.ledger import ENTRY, Ledger
from permprune_core.backend.steps import LANES, Backend, Evaluation, Outputs, Rows
from permprune_core.pruning.cohort import Cohort
from permprune_core.stats.permutation import p_values, q_values
from permprune_core.stats.residuals import block_rows, block_rows_of, by_blocks, may_be_a_series
from permprune_core.trees.arrays import Floats, Ints, Records, even_tiles, joined_ranges, offsets_of
from permprune_core.trees.labels import Cells
from permprune_core.trees.options import Options
from permprune_core.trees.progress import Meter, checkpoint, without_progress
from permprune_core.trees.table import Table
from permprune_core.trees.tree import Batch, join_records


@dataclass(frozen=True)
class Pruned:
    """By position, which is also an entry's `id`. Once gathered, the entries are sorted by it."""

    trees: Batch
    loss_before: Floats
    loss_after: Floats
    edits: Records
    proposals: Records
    largest_family: Ints


def prune_cohort(
    backend: Backend, cohort: Cohort, table: Table, options: Options, meter: Meter
) -> Pruned:
    """Prunes the trees. One whose residuals are a series is tested on blocks of rows."""
    sizes = blocks_for(backend, cohort, table) if options.rule != "identical" else np.ones(1, int)
    if (sizes == sizes[0]).all():
        return _prune_on(backend, cohort, table.in_blocks(sizes[0]), options, meter)
    parts = [
        _prune_on(backend, cohort.take(positions), rows, options, meter)
        for rows, positions in by_blocks(table, sizes)
    ]
    return gather(parts, sizes.argsort(kind="stable").argsort())


def blocks_for(backend: Backend, cohort: Cohort, table: Table) -> Ints:
    """Returns for each tree how many neighbouring rows its tests must take as one."""
    if not may_be_a_series(table, cohort.loss):
        return np.ones(len(cohort.batch), dtype=np.int64)
    rows = backend.tests.load(table)
    outputs = (cohort.outputs(backend, rows, tile) for tile in _tiles(backend, cohort.batch, rows))
    return np.concatenate([block_rows(backend, rows, each, cohort.loss) for each in outputs])


def _prune_on(
    backend: Backend, cohort: Cohort, table: Table, options: Options, meter: Meter
) -> Pruned:
    """Prunes each different tree once, and again if the cohort finds fault with the result."""
    rows = backend.tests.load(table, cohort.probes(table, options))
    distinct, copy_of = cohort.batch.distinct()
    parts, places, count = [], [], 0
    for tile in _tiles(backend, distinct, rows):
        parts.append(_prune_tile(backend, cohort, rows, tile, options, meter))
        places.append(count + np.arange(len(tile)))
        count += len(tile)
        retries = cohort.retries(backend, table, tile, parts[-1].trees, parts[-1].edits, options)
        for position, retry in retries.items():
            with without_progress():
                parts.append(_prune_on(backend, retry, table, options, meter))
            places[-1][position] = count
            count += 1
    checkpoint(len(cohort.batch) - len(distinct))
    return gather(parts, np.concatenate(places)[copy_of])


def _prune_tile(
    backend: Backend, cohort: Cohort, rows: Rows, tile: Batch, options: Options, meter: Meter
) -> Pruned:
    ledger = Ledger(len(tile), options.explain)
    trees = cohort.prune(backend, rows, tile, options, ledger)
    meter.tests += ledger.tests
    outputs = cohort.outputs(backend, rows, Batch.joined([tile, trees]))
    losses = backend.tests.mean_losses(rows, outputs, options.loss)
    return Pruned(
        trees,
        losses[: len(tile)],
        losses[len(tile) :],
        join_records(ledger.edits, ENTRY),
        join_records(ledger.proposals, ENTRY),
        ledger.largest_family,
    )


def gather(parts: Sequence[Pruned], places: Ints) -> Pruned:
    """Returns the results at these places, which count through all the parts."""
    firsts = offsets_of(np.array([len(part.trees) for part in parts]))
    return Pruned(
        Batch.joined([part.trees for part in parts]).take(places).renumbered(),
        np.concatenate([part.loss_before for part in parts])[places],
        np.concatenate([part.loss_after for part in parts])[places],
        _by_position([part.edits for part in parts], firsts, places),
        _by_position([part.proposals for part in parts], firsts, places),
        np.concatenate([part.largest_family for part in parts])[places],
    )


def _by_position(parts: list[Records], firsts: Ints, places: Ints) -> Records:
    """Returns the entries of the tree at each place in turn."""
    entries = join_records(parts, ENTRY)
    ids = entries["id"] + np.repeat(firsts[:-1], list(map(len, parts)))
    counts = np.bincount(ids, minlength=firsts[-1])
    wanted = joined_ranges(offsets_of(counts)[places], counts[places])
    entries = entries.take(np.argsort(ids, kind="stable")[wanted])
    entries["id"] = np.repeat(np.arange(len(places)), counts[places])
    return entries


def evaluate_cohort(
    backend: Backend, cohort: Cohort, table: Table, predictions: bool, progress: bool = False
) -> tuple[Floats, Floats]:
    """Returns each tree's mean loss, or NaN without targets, and its outputs if asked."""
    rows = backend.tests.load(table)
    distinct, copy_of = cohort.batch.distinct()
    losses, predicted = [], []
    for tile in _tiles(backend, distinct, rows):
        outputs = cohort.outputs(backend, rows, tile)
        if table.y is not None:
            losses.append(backend.tests.mean_losses(rows, outputs, cohort.loss))
        if predictions:
            predicted.append(backend.tests.predictions(rows, outputs))
        checkpoint(len(tile) if progress else 0)
    checkpoint(len(cohort.batch) - len(distinct) if progress else 0)
    return (
        np.concatenate(losses)[copy_of] if losses else np.full(len(copy_of), np.nan),
        np.concatenate(predicted)[copy_of] if predicted else np.empty((len(copy_of), 0)),
    )


def judge_on_holdout(
    backend: Backend, cohort: Cohort, pruned: Batch, table: Table, options: Options
) -> Floats:
    """Returns each tree's losses before and after, and its p-value, or 0 for the same output."""
    figures = np.empty((len(pruned), 3))
    for rows, at in by_blocks(table, blocks_for(backend, cohort, table)):
        figures[at] = _judge(backend, cohort.take(at), pruned.take(at), rows, options)
    return figures


def _judge(
    backend: Backend, cohort: Cohort, pruned: Batch, table: Table, options: Options
) -> Floats:
    rows, plan, results = backend.tests.load(table), plan_for(table, options), []
    first = 0
    for tile in _tiles(backend, cohort.batch, rows):
        before = cohort.outputs(backend, rows, tile)
        after = cohort.outputs(backend, rows, pruned.tile(slice(first, first + len(tile))))
        baseline = backend.tests.baseline(rows, before, options)
        loss_after = backend.tests.mean_losses(rows, after, options.loss)
        tested = p_values(backend, baseline, after, plan)
        submitted = Evaluation(rows, tile, before, None)
        is_same = backend.formulas.identical(submitted, baseline, after)
        p = np.where(is_same, 0.0, tested.p)
        results.append(np.column_stack([baseline.mean_loss, loss_after, p]))
        first += len(tile)
    return np.concatenate(results)


def compare_losses(
    backend: Backend,
    reference: Floats,
    candidates: Floats,
    options: Options,
    groups: Cells | Floats | None = None,
) -> tuple[Floats, Floats]:
    """Returns the p and q-values of candidates that are given by their losses on every row."""
    table, p = Table(np.empty((len(reference), 0)), groups=groups), np.empty(len(candidates))
    for tile in even_tiles(len(p), backend.vectors_per_tile(len(table) + LANES)):
        own = candidates[tile]
        sizes = block_rows_of(own - reference) if groups is None else np.ones(len(own), np.int64)
        for rows, at in by_blocks(table, sizes):
            p[tile][at] = _compare(backend, rows, reference, own[at], options)
    return p, q_values(p, np.zeros(len(p), dtype=np.int64), np.array([len(p)]), options)


def _compare(
    backend: Backend, table: Table, reference: Floats, candidates: Floats, options: Options
) -> Floats:
    rows = backend.tests.load(table)

    def as_outputs(losses: Floats) -> Outputs:
        places = np.arange(len(losses))
        return Outputs(backend.tests.load_outputs(rows, losses), places, np.zeros_like(places))

    submitted, plan = as_outputs(reference[None, :]), plan_for(rows.table, options)
    baseline = backend.tests.baseline(rows, submitted, replace(options, loss="given"))
    return p_values(backend, baseline, as_outputs(candidates), plan).p


def _tiles(backend: Backend, batch: Batch, rows: Rows) -> list[Batch]:
    return batch.tiles(backend.vectors_per_tile(max(rows.count, LANES) + rows.probes))

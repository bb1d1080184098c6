"""Prunes and scores a cohort tile by tile. No tile size changes a result."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from permprune_core.backend.flips import plan_for
from permprune_core.backend.ledger import ENTRY, Ledger
from permprune_core.backend.steps import LANES, Backend, Evaluation, Outputs, Rows
from permprune_core.pruning.cohort import Cohort
from permprune_core.stats.permutation import p_values, q_values
from permprune_core.stats.residuals import serial_correlations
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
    serial_correlations: Floats  # of the pruned trees' residuals, or 0 if that is of no concern


def prune_cohort(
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
                parts.append(prune_cohort(backend, retry, table, options, meter))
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
        serial_correlations(backend, rows, outputs[len(tile) :], options),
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
        np.concatenate([part.serial_correlations for part in parts])[places],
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
    rows = backend.tests.load(Table(np.empty((len(reference), 0)), groups=groups))

    def as_outputs(losses: Floats) -> Outputs:
        places = np.arange(len(losses))
        return Outputs(backend.tests.load_outputs(rows, losses), places, np.zeros_like(places))

    submitted, plan = as_outputs(reference[None, :]), plan_for(rows.table, options)
    baseline = backend.tests.baseline(rows, submitted, replace(options, loss="given"))
    p = np.empty(len(candidates))
    for tile in even_tiles(len(p), backend.vectors_per_tile(rows.count + LANES)):
        p[tile] = p_values(backend, baseline, as_outputs(candidates[tile]), plan).p
    return p, q_values(p, np.zeros(len(p), dtype=np.int64), np.array([len(p)]), options)


def _tiles(backend: Backend, batch: Batch, rows: Rows) -> list[Batch]:
    return batch.tiles(backend.vectors_per_tile(max(rows.count, LANES) + rows.probes))

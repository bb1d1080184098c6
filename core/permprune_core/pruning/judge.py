"""Questions about edits, answered on a back end: is it identical, and does it pass the test?"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from permprune_core.arrays import Bools, Floats, Ints, costed_tiles
from permprune_core.backend import (
    Backend,
    Cache,
    Reference,
    Rows,
    Stored,
    Work,
    lines_per_tile,
    run,
)
from permprune_core.decisions.reduced_error import merges_equal_leaves, vetoed
from permprune_core.options import CLASS_LOSSES, Options
from permprune_core.pruning.edits import Edits
from permprune_core.stats.permutation import (
    ceiling_of_interest,
    only_negative_sums_can_pass,
    p_values,
)
from permprune_core.tree import Batch

_DRIFT_FACTOR = 4
_LEVELS_PER_LINE = 64


class Baseline:
    """The submitted trees' losses on some rows, and what an edit may add to them."""

    def __init__(self, backend: Backend, cache: Cache, options: Options) -> None:
        self._backend, self._rows, self._loss = backend, cache.rows, options.loss
        self.losses = backend.losses(cache.rows, cache.outputs, options.loss)
        self.mean_loss = backend.averages(cache.rows, self.losses)
        self.allowance = backend.allowances(self.losses, options.margin, options.loss == "squared")

    def differences(self, outputs: Stored, ids: Ints) -> Stored:
        after = self._backend.losses(self._rows, outputs, self._loss)
        return self._backend.differences(self._rows.weight, self.losses, self.allowance, after, ids)


@dataclass(frozen=True)
class Current:
    """The trees as they stand in one round."""

    validation: Cache
    probes: Cache | None  # decision trees have none: their guard is the training data's veto

    @property
    def batch(self) -> Batch:
        return self.validation.batch


@dataclass(frozen=True)
class Trial:
    """Edits to try on the current trees: each alone, or each on top of those before it."""

    current: Current
    edits: Edits
    cumulative: bool = False

    @cached_property
    def trees(self) -> Ints:
        return self.current.batch.tree[self.edits.node]

    @cached_property
    def ids(self) -> Ints:
        return self.current.batch.ids[self.trees]


@dataclass(frozen=True)
class Tested:
    """`p` is 1 where an edit is not finite or is guarded out."""

    p: Floats
    non_finite: Bools
    guarded: Bools


class Judge:
    """Holds edits against the submitted trees, so that small losses cannot pile up."""

    def __init__(
        self,
        backend: Backend,
        cache: Cache,
        probes: Rows | None,
        options: Options,
        split_prices: Floats | None,
    ) -> None:
        self.backend, self.options, self._split_prices = backend, options, split_prices
        validation = cache.rows
        self._validation_rows, self._probe_rows = validation, probes
        submitted = Current(cache, run(backend, probes, cache.batch) if probes else None)
        spread = backend.spreads(submitted.validation.outputs)
        self._on_validation = Reference(validation, submitted.validation.outputs, spread)
        if submitted.probes:
            self._on_probes = Reference(submitted.probes.rows, submitted.probes.outputs, spread)
        self.baseline = Baseline(backend, submitted.validation, options)
        self._submitted: Current | None = submitted
        if options.loss in CLASS_LOSSES:
            errors = backend.losses(validation, submitted.validation.outputs, "zero-one")
            self._drift_slack = options.margin * backend.averages(validation, errors)
        else:
            self._drift_slack = backend.averages(validation, self.baseline.allowance)

    def evaluate(self, batch: Batch) -> Current:
        probes = run(self.backend, self._probe_rows, batch) if self._probe_rows else None
        return Current(run(self.backend, self._validation_rows, batch), probes)

    def take_submitted(self) -> Current:
        """The first round's trees. They are handed over once, so that their cache can be freed."""
        assert self._submitted is not None
        submitted, self._submitted = self._submitted, None
        return submitted

    def screen(self, trial: Trial, testable: Bools) -> Work[tuple[Bools, Bools]]:
        """Which edits are identical, and which of the `testable` ones are worth testing."""
        backend, current = self.backend, trial.current
        hopeful = testable.copy()
        if current.probes is None:
            # No row may have reached a branch, so only a decision tree's own leaves can tell.
            return merges_equal_leaves(current.batch)[trial.edits.node], hopeful
        identical = np.ones(len(trial.edits), dtype=np.bool_)
        # With `explain` every p-value is reported, so every one is counted in full.
        shortcut = only_negative_sums_can_pass(self.options) and not self.options.explain
        unsummed = testable & shortcut

        def note_sums(part: Ints, variants: Stored) -> None:
            if unsummed[part].any():
                differences = self.baseline.differences(variants, trial.ids[part])
                hopeful[part] &= backend.sums(differences) < 0
                unsummed[part] = False

        # Most edits differ on any rows at all, so the fewer rows go first.
        sides = [(current.validation, self._on_validation), (current.probes, self._on_probes)]
        for cache, reference in sorted(sides, key=lambda side: side[0].rows.count):
            for part, variants in self._variants(trial, cache, identical):
                identical[part] &= backend.same(cache, reference, variants, trial.trees[part])
                if cache is current.validation:
                    note_sums(part, variants)
                yield 0
        unsummed &= ~np.isin(trial.trees, trial.trees[identical])
        for part, variants in self._variants(trial, current.validation, unsummed):
            note_sums(part, variants)
            yield 0
        return identical, hopeful

    def test(self, trial: Trial, wanted: Bools) -> Work[Tested]:
        """The non-inferiority test and the guard. Edits that are not wanted may get `p = 1`."""
        backend, options = self.backend, self.options
        ceiling = ceiling_of_interest(options)
        p, drift = np.ones(len(wanted)), np.zeros(len(wanted))
        for part, variants in self._variants(trial, trial.current.validation, wanted):
            ids = trial.ids[part]
            differences = self.baseline.differences(variants, ids)
            p[part] = yield from p_values(backend, differences, options, ceiling=ceiling)
            if trial.current.probes:
                drift[part] = backend.drifts(self._on_validation, variants, ids, options.loss)
            yield 0
        non_finite, guarded = np.isnan(p), np.zeros_like(wanted)
        if trial.current.probes is None:
            if self._split_prices is not None:
                batch = trial.current.batch
                guarded = wanted & vetoed(batch, self._split_prices[batch.ids])[trial.edits.node]
            return Tested(np.where(non_finite | guarded, 1.0, p), non_finite, guarded)

        matters = wanted & (p <= ceiling)
        for part, variants in self._variants(trial, trial.current.probes, matters):
            ids = trial.ids[part]
            probe_drift = backend.drifts(self._on_probes, variants, ids, options.loss)
            with np.errstate(over="ignore"):
                limit = _DRIFT_FACTOR * drift[part] + self._drift_slack[ids]
            guarded[part] = ~(
                np.isfinite(probe_drift) & np.isfinite(limit) & (probe_drift <= limit)
            )
            yield 0
        return Tested(np.where(non_finite | guarded, 1.0, p), non_finite, guarded)

    def _variants(self, trial: Trial, cache: Cache, wanted: Bools) -> Iterator[tuple[Ints, Stored]]:
        return variant_tiles(self.backend, cache, trial.edits, wanted, trial.cumulative)


def variant_tiles(
    backend: Backend, cache: Cache, edits: Edits, wanted: Bools, cumulative: bool = False
) -> Iterator[tuple[Ints, Stored]]:
    """Tiles of edit numbers with their outputs, covering at least the wanted edits."""
    numbers = np.flatnonzero(wanted)
    if cumulative and len(numbers) and not cache.batch.decides:
        # Each needs those before it, and there are fewer of them than nodes in the cache.
        yield np.arange(len(edits)), backend.vary(cache, edits, True)
        return
    # Outputs, losses, differences and their integers are alive together.
    lines = lines_per_tile(backend, 4 * cache.rows.count)
    # An edit recomputes its path to the root, so deep ones count for more: pauses must keep coming.
    costs = 1 + cache.batch.depth[edits.node[numbers]] // _LEVELS_PER_LINE
    for tile in costed_tiles(costs, lines):
        if cache.batch.decides:
            yield numbers[tile], backend.collapse(cache, edits, numbers[tile], cumulative)
        else:
            yield numbers[tile], backend.vary(cache, edits[numbers[tile]], False)

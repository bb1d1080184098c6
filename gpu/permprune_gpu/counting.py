"""Launches the kernels that take losses and count flips."""

from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from permprune_core.backend.flips import TestPlan, members_of_cells
from permprune_core.backend.steps import (
    BLOCK_ROWS,
    LANES,
    Baseline,
    Outputs,
    Rows,
    Variants,
)
from permprune_core.trees.arrays import Floats, Ints, even_tiles
from permprune_core.trees.losses import Metric
from permprune_core.trees.options import Options
from permprune_core.trees.table import Table
from permprune_gpu.device import Device, Memory, Struct, struct_of
from permprune_gpu.formulas import Loaded, load, padded_vectors, variant_records, whole_warps
from permprune_gpu.records import FLIP_BATCH, SUMMARY, TABLE_CELLS, TALLY, WIDEST_LOOKUP, WORD_BITS
from permprune_gpu.source import LOSS_CODES, struct_fields

_KEPT_FLIP_BYTES = 160 * 2**20  # of a job's flip matrix, for its later tests
_STAGE_BYTES = 2**26  # of the rest, which is made anew each time
_FIRST_WIDE_STAGE = 1024  # flips; wide ones cost much to make, and most tests fail within these


@dataclass(frozen=True)
class KernelTests:
    device: Device

    def load(self, table: Table, probes: Table | None = None) -> Rows:
        return load(self.device, table, probes)

    def load_outputs(self, rows: Rows, matrix: Floats) -> Memory:
        cells = padded_vectors(matrix[:, : rows.count], rows.stored.width)
        cells[:, rows.stored.padded :] = matrix[:, rows.count :]
        return self.device.upload(cells)

    def predictions(self, rows: Rows, outputs: Outputs) -> Floats:
        return self.device.download(outputs.matrix)[outputs.places, : rows.count]

    def mean_losses(self, rows: Rows, outputs: Outputs, loss: Metric) -> Floats:
        return self._sums("block_losses", 1, rows, outputs, loss)[:, 0] / rows.count

    def residual_sums(self, rows: Rows, outputs: Outputs, loss: Metric) -> Floats:
        return self._sums("residual_sums", 3, rows, outputs, loss)

    @np.errstate(all="ignore")
    def _sums(self, kernel: str, count: int, rows: Rows, outputs: Outputs, loss: Metric) -> Floats:
        """Runs a kernel that gives so many sums for each tree and block, and adds the blocks."""
        device, loaded, trees = self.device, rows.stored, len(outputs.ids)
        sums, warps = device.empty(trees, loaded.blocks, count), trees * loaded.blocks
        code = LOSS_CODES[loss]
        device.launch(kernel, warps, loaded.struct, code, outputs.matrix, outputs.places, sums)
        return np.cumsum(device.download(sums), axis=1)[:, -1]

    def baseline(self, rows: Rows, submitted: Outputs, options: Options) -> Baseline:
        device, trees, padded = self.device, len(submitted.ids), rows.stored.padded
        summaries = device.empty(trees, dtype=SUMMARY)
        baseline = struct_of(
            "Baseline",
            loss=LOSS_CODES[options.loss],
            outputs=submitted.matrix,
            losses=device.empty(trees, padded),
            allowances=device.empty(trees, padded),
            summaries=summaries,
        )
        common, warps = (rows.stored.struct, baseline), trees * device.spans(padded)
        values, deviations = device.empty(2 * trees, padded), device.empty(trees, padded)
        device.launch("submitted_losses", warps, *common, trees, values)
        values = device.sorted_vectors(values)
        device.launch("deviations", warps, *common, trees, values, deviations)
        deviations = device.sorted_vectors(deviations)
        device.launch("summarise", trees, *common, options.margin, values, deviations)
        return Baseline(rows, device.download(summaries)["mean_loss"], baseline)

    def count(
        self, baseline: Baseline, variants: Variants, plan: TestPlan, limits: Ints
    ) -> tuple[Ints, Ints]:
        assert isinstance(variants, Outputs), "edits are tested within a round"
        device, count = self.device, len(limits)
        records, tallies = (
            device.upload(variant_records(variants)),
            device.zeros(count, dtype=TALLY),
        )
        tests = Tests(records, device.upload(limits), tallies)
        counter = Counter(device, baseline, plan, count)
        counter.count(tests, count, (_no_forest(), no_slopes()), variants.matrix)
        results = device.download(tallies)
        return results["count"], results["outcome"]


class Tests(NamedTuple):
    variants: Memory
    limits: Memory
    tallies: Memory


class Counter:
    """Runs any number of tests, `most` at a time, and leaves their tallies on the device."""

    def __init__(self, device: Device, baseline: Baseline, plan: TestPlan, most: int) -> None:
        self._device, self._baseline, self._plan, self.most = device, baseline, plan, most
        self._loaded: Loaded = baseline.rows.stored
        self._words = -(-plan.width // WORD_BITS)
        self._stride = whole_warps(plan.width + WIDEST_LOOKUP)  # the last table may reach past it
        self._differences = device.empty(most, self._stride)
        self._members: list[Memory] = []
        if (table := baseline.rows.table).is_grouped:
            members, offsets = members_of_cells(table, plan)
            self._members = [device.upload(members), device.upload(offsets)]
            stride = whole_warps(len(members))
            self._by_row = {"differences": device.empty(most, stride), "stride": stride}
        self._drifts = device.empty(most, self._loaded.blocks + 1)
        self._tables = device.empty(most, self._words * TABLE_CELLS, dtype=np.int32)
        self._thresholds = device.empty(most, 2 + self._words, dtype=np.int32)

    def count(
        self, tests: Tests, count: int, trees: tuple[Struct, Struct], outputs: Memory | None
    ) -> None:
        """Runs tests. Without `outputs`, their variants are edits of a forest with its slopes."""
        plan = self._plan
        for tile in even_tiles(count, self.most):
            struct = struct_of(
                "Tests",
                count=tile.stop - tile.start,
                convention=plan.convention,
                drops_hopeless=plan.drops_hopeless,
                width=plan.width,
                stride=self._stride,
                flips=plan.flips,
                least=plan.least,
                variants=tests.variants.after(tile.start),
                outputs=outputs,
                differences=self._differences,
                drifts=self._drifts,
                limits=tests.limits.after(tile.start),
                tallies=tests.tallies.after(tile.start),
            )
            self._count_tile(struct, tile.stop - tile.start, *trees)

    def _count_tile(self, tests: Struct, count: int, forest: Struct, slopes: Struct) -> None:
        device, loaded, plan = self._device, self._loaded, self._plan
        baseline = self._baseline.stored
        rows, rough = loaded.struct, (self._tables, self._thresholds)
        by_row = tests.replace(**self._by_row) if self._members else tests
        device.launch("differences", count * loaded.blocks, rows, forest, baseline, slopes, by_row)
        if self._members:
            warps = count * whole_warps(plan.width) // LANES
            device.launch("cell_sums", warps, by_row, tests, *self._members)
        device.launch("prepare", count, rows, baseline, tests, *rough)
        for first, flips in self._stages:
            batches = -(-flips // FLIP_BATCH)
            matrix, are_made = self._flip_matrix(first, batches * FLIP_BATCH)
            flipping = (plan.scheme, plan.key, first, matrix, are_made)
            device.launch("flip_words", batches * FLIP_BATCH // LANES, tests, *flipping)
            even_share = FLIP_BATCH * -(-batches // device.shares(count, batches))
            share = min(self._flips_in(device.flip_bytes), even_share)
            device.launch("count", count * -(-flips // share), tests, *rough, matrix, flips, share)

    def _flips_in(self, size: int) -> int:
        """Returns how many flips fill so many bytes, in whole batches and at least one."""
        return FLIP_BATCH * max(1, size // (4 * self._words * FLIP_BATCH))

    @cached_property
    def _stages(self) -> list[tuple[int, int]]:
        """Returns each stage's first flip and number of flips. A needless one is not made."""
        flips, kept = self._plan.flips, self._flips_in(_KEPT_FLIP_BYTES)
        firsts = {0, *range(kept, flips, self._flips_in(_STAGE_BYTES))}
        if self._plan.width > BLOCK_ROWS and min(flips, kept) > _FIRST_WIDE_STAGE:
            firsts.add(_FIRST_WIDE_STAGE)
        return [(first, stop - first) for first, stop in pairwise([*sorted(firsts), flips])]

    def _flip_matrix(self, first: int, flips: int) -> tuple[Memory, Memory]:
        device, kept = self._device, self._loaded.flips
        if (self._plan, first) in kept:
            return kept[self._plan, first]
        matrix = device.empty(flips, self._words, dtype=np.uint32)
        are_made = device.zeros(flips // LANES, dtype=np.uint8)
        if first < self._flips_in(_KEPT_FLIP_BYTES):
            kept[self._plan, first] = matrix, are_made
        return matrix, are_made


@cache
def no_slopes() -> Struct:
    return struct_of("Slopes", least_reach=0, cells=None)


@cache
def _no_forest() -> Struct:
    fields = {name: None if "*" in kind else 0 for name, kind in struct_fields()["Forest"].items()}
    return struct_of("Forest", **fields)

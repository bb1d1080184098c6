"""Launches the kernels that take losses and count flips."""

from dataclasses import dataclass

import numpy as np

from permprune_core.backend.flips import TestPlan
from permprune_core.backend.steps import (
    BLOCK_ROWS,
    LANES,
    Baseline,
    Edited,
    Outputs,
    Rows,
    Variants,
)
from permprune_core.trees.arrays import Floats, Ints
from permprune_core.trees.options import Metric, Options
from permprune_core.trees.table import Table
from permprune_core.trees.work import Work
from permprune_gpu.device import Device, Memory, Struct, struct_of
from permprune_gpu.records import FLIP_BATCH, SUMMARY, TABLE_CELLS, TALLY, WIDEST_LOOKUP, WORD_BITS
from permprune_gpu.rows import Loaded, load, padded_vectors, variant_records, whole_groups
from permprune_gpu.source import LOSS_CODES, struct_fields

_KEPT_FLIP_BYTES = 2**27  # of a job's flip matrix, for its later tests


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

    def mean_losses(self, rows: Rows, outputs: Outputs, loss: Metric) -> Work[Floats]:
        device, trees, blocks = self.device, len(outputs.ids), rows.stored.blocks
        sums, judged = device.empty(trees, blocks), (outputs.matrix, device.upload(outputs.places))
        yield from device.launch(
            "block_losses", trees * blocks, rows.stored.struct, LOSS_CODES[loss], *judged, sums
        )
        with np.errstate(over="ignore"):
            return np.cumsum(device.download(sums), axis=1)[:, -1] / rows.count

    def baseline(self, rows: Rows, submitted: Outputs, options: Options) -> Work[Baseline]:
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
        common, groups = (rows.stored.struct, baseline), trees * device.spans(padded)
        values, deviations = device.empty(2 * trees, padded), device.empty(trees, padded)
        yield from device.launch("submitted_losses", groups, *common, trees, values)
        values = device.sorted_vectors(values)
        yield from device.launch("deviations", groups, *common, trees, values, deviations)
        deviations = device.sorted_vectors(deviations)
        yield from device.launch("summarise", trees, *common, options.margin, values, deviations)
        return Baseline(rows, device.download(summaries)["mean_loss"], baseline)

    def count(
        self, baseline: Baseline, variants: Variants, plan: TestPlan, limits: Ints
    ) -> Work[tuple[Ints, Ints]]:
        device, loaded, count = self.device, baseline.rows.stored, len(limits)
        tests, tallies = self._tests(loaded, variants, plan)
        forest = variants.evaluation.stored.forest if isinstance(variants, Edited) else _no_forest()
        rows = loaded.struct
        yield from device.launch(
            "differences", count * loaded.blocks, rows, forest, baseline.stored, tests
        )
        words = -(-plan.width // WORD_BITS)
        tables = device.empty(count, words * TABLE_CELLS, dtype=np.int32)
        thresholds = device.empty(count, 2, dtype=np.int32)
        yield from device.launch("prepare", count, rows, baseline.stored, tests, tables, thresholds)

        prepared = (tests, tables, thresholds, device.upload(limits))
        stage = FLIP_BATCH * max(1, device.flip_bytes // (4 * words * FLIP_BATCH))
        for first in range(0, plan.flips, stage):
            if plan.width > BLOCK_ROWS and (plan, first) not in loaded.flips:
                # Flips this wide cost more to make than to ask whether any test still needs them.
                so_far = device.download(tallies)
                if not (so_far["is_open"] & (so_far["count"] <= limits)).any():
                    break
            flips = min(stage, plan.flips - first)
            matrix = yield from self._flip_matrix(loaded, plan, first, flips)
            shares = device.shares(count, flips // FLIP_BATCH)
            yield from device.launch("count", count * shares, *prepared, matrix, flips, shares)
        results = device.download(tallies)
        return results["count"], results["outcome"]

    def _tests(self, loaded: Loaded, variants: Variants, plan: TestPlan) -> tuple[Struct, Memory]:
        device, count = self.device, len(variants.ids)
        stride = whole_groups(plan.width + WIDEST_LOOKUP)  # the last table may reach past the end
        tallies = device.zeros(count, dtype=TALLY)
        tests = struct_of(
            "Tests",
            count=count,
            form=plan.form,
            drops_hopeless=plan.drops_hopeless,
            width=plan.width,
            stride=stride,
            flips=plan.flips,
            least=plan.least,
            variants=device.upload(variant_records(variants)),
            outputs=variants.matrix if isinstance(variants, Outputs) else None,
            differences=device.empty(count, stride),
            drifts=device.empty(count, loaded.blocks + 1),
            tallies=tallies,
        )
        return tests, tallies

    def _flip_matrix(self, loaded: Loaded, plan: TestPlan, first: int, flips: int) -> Work[Memory]:
        if (plan, first) in loaded.flips:
            return loaded.flips[plan, first]
        words, whole = -(-plan.width // WORD_BITS), -(-flips // FLIP_BATCH) * FLIP_BATCH
        matrix = self.device.empty(whole, words, dtype=np.uint32)
        yield from self.device.launch(
            "flip_words", whole // LANES, plan.scheme, plan.key, plan.width, first, matrix
        )
        if 4 * words * (first + flips) <= _KEPT_FLIP_BYTES:
            loaded.flips[plan, first] = matrix
        return matrix


def _no_forest() -> Struct:
    fields = {name: None if "*" in kind else 0 for name, kind in struct_fields()["Forest"].items()}
    return struct_of("Forest", **fields)

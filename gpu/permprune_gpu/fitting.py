"""Launches the kernels that fit constants."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from permprune_core.backend.steps import (
    LANES,
    LEADING_VECTORS,
    Descents,
    Outputs,
    Problem,
    Rows,
    SolverOptions,
    Starts,
    Targets,
)
from permprune_core.trees.arrays import Floats, Ints
from permprune_gpu.device import Device, Memory, Struct
from permprune_gpu.formulas import node_records, whole_warps
from permprune_gpu.source import LOSS_CODES

# Nodes times rows times steps. A warp takes starts up to that much, which is a few milliseconds.
_WORK_OF_A_WARP = 2**23


class _Prepared(NamedTuple):
    fits: Struct
    size: int
    values: Memory
    slopes: Memory
    vectors: Memory


@dataclass(frozen=True)
class KernelFitting:
    device: Device
    tile_bytes: int

    def load_targets(self, rows: Rows, values: Floats, weights: Floats, floors: Floats) -> object:
        cells = np.zeros((2, len(values), rows.stored.width))
        cells[:, :, : rows.count] = values, np.sqrt(weights)
        return [self.device.upload(each) for each in (*cells, floors)]

    def _fits(self, targets: Targets, problem: Problem) -> Struct:
        device, batch = self.device, problem.batch
        values, root_weights, floors = targets.stored
        return device.struct(
            "Fits",
            loss=LOSS_CODES[targets.loss],
            nodes=node_records(batch),
            offsets=batch.offsets,
            ids=batch.ids,
            children=batch.links.children,
            first_child=batch.links.first_child,
            places=problem.places,
            recurs=None if problem.ties is None else problem.recurs.astype(np.int64),
            firsts=problem.first_vectors,
            targets=values,
            root_weights=root_weights,
            floors=floors,
        )

    def prepare(self, targets: Targets, problem: Problem) -> _Prepared:
        device, loaded, size = self.device, targets.rows.stored, len(problem.batch.nodes)
        values, slopes = (device.empty(device.spans(loaded.padded), size, LANES) for _ in range(2))
        vectors = device.empty(int(problem.first_vectors[-1]), loaded.width)
        return _Prepared(self._fits(targets, problem), size, values, slopes, vectors)

    def gram(self, rows: Rows, prepared: _Prepared, chosen: Ints, constants: Floats) -> Floats:
        device, (count, columns) = self.device, constants.shape
        order, common = columns + LEADING_VECTORS, (rows.stored.struct, prepared.fits)
        trees, matrices = device.upload(chosen), device.zeros(count, order, order)
        warps = count * device.spans(rows.stored.padded)
        device.launch("linearise", warps, *common, count, trees, columns, constants, *prepared[1:])
        device.launch("gram", count * order, *common, trees, prepared.vectors, order, matrices)
        return device.download(matrices)

    def vectors(self, rows: Rows, prepared: _Prepared) -> Floats:
        return self.device.download(prepared.vectors)[:, : rows.count]

    def regress(self, rows: Rows, outputs: Outputs, firsts: Ints, vectors: Floats) -> Floats:
        device, count, regressions = self.device, len(outputs.places), len(firsts) - 1
        cells, shares = (
            np.zeros((len(vectors), rows.stored.width)),
            device.empty(regressions, count),
        )
        cells[:, : rows.count] = vectors
        screened = (rows.stored.struct, count, outputs.matrix, outputs.places)
        device.launch("regress", count, *screened, regressions, firsts, cells, shares)
        return device.download(shares)

    def descend(
        self,
        targets: Targets,
        problem: Problem,
        starts: Starts,
        slack: Floats,
        solver: SolverOptions,
        with_grams: bool,
    ) -> Descents:
        device, loaded, longest = self.device, targets.rows.stored, problem.batch.longest
        count, columns = starts.constants.shape
        order = columns + LEADING_VECTORS
        # They share one block, as each download waits for the device.
        block = np.zeros(count * (columns + 1 + with_grams * order * order))
        block[: count * columns] = starts.constants.ravel()
        constants = device.copy_of(block)
        losses = constants.after(count * columns)
        grams = losses.after(count) if with_grams else None
        descents = device.struct(
            "Descents",
            count=count,
            columns=columns,
            trees=starts.trees,
            slack=slack,
            constants=constants,
            losses=losses,
            grams=grams,
            **solver._asdict(),
        )
        cells = whole_warps(2 * longest * LANES + order * (loaded.width + 2 * order + 2))
        work = int(problem.batch.lengths[starts.trees].sum()) * loaded.width * (solver.steps + 1)
        warps = min(count, max(device.busy_warps, work // _WORK_OF_A_WARP))
        warps = max(1, min(warps, self.tile_bytes // (8 * cells)))
        rows, fits, scratch = (
            loaded.struct,
            self._fits(targets, problem),
            device.empty(warps, cells),
        )
        device.launch("descend", warps, rows, fits, descents, warps, longest, cells, scratch)
        fitted, rest = np.split(device.download(constants), [count * columns])
        return Descents(
            fitted.reshape(count, columns), rest[:count], rest[count:].reshape(-1, order, order)
        )

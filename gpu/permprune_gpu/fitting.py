"""Launches the kernels that fit constants."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from permprune_core.backend.steps import (
    LANES,
    LEADING_VECTORS,
    Descents,
    Problem,
    Regressions,
    Rows,
    SolverOptions,
    Starts,
    Targets,
)
from permprune_core.trees.arrays import Floats, Ints, offsets_of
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
        device, count, order = self.device, len(chosen), constants.shape[1] + LEADING_VECTORS
        trees, matrices = device.upload(chosen), device.zeros(count, order, order)
        self._linearise(rows, prepared, trees, constants)
        common = (rows.stored.struct, prepared.fits, trees)
        device.launch("gram", count * order, *common, prepared.vectors, order, matrices)
        return device.download(matrices)

    def vectors(self, rows: Rows, prepared: _Prepared, constants: Floats) -> Floats:
        self._linearise(rows, prepared, self.device.upload(np.arange(len(constants))), constants)
        return self.device.download(prepared.vectors)[:, : rows.count].copy()

    def _linearise(self, rows: Rows, prepared: _Prepared, trees: Memory, constants: Floats) -> None:
        (count, columns), common = constants.shape, (rows.stored.struct, prepared.fits)
        chosen, warps = (count, trees, columns), count * self.device.spans(rows.stored.padded)
        self.device.launch("linearise", warps, *common, *chosen, constants, *prepared[1:])

    def regress(self, rows: Rows, sets: Sequence[Regressions]) -> list[Floats]:
        device, loaded = self.device, rows.stored
        shapes = [(len(each.firsts) - 1, len(each.outputs.places)) for each in sets]
        # They share one block, as each download waits for the device.
        places = offsets_of(np.prod(shapes, axis=1)).tolist()
        falls = device.empty(places[-1])
        for (outputs, firsts, vectors), place in zip(sets, places, strict=False):
            count, cells = len(outputs.places), np.zeros((len(vectors), loaded.width))
            cells[:, : rows.count] = vectors
            screened = (loaded.struct, count, outputs.matrix, outputs.places)
            own = (len(firsts) - 1, firsts, cells, falls.after(place))
            device.launch("regress", count, *screened, *own)
        parts = np.split(device.download(falls), places[1:-1])
        return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]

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

"""Launches the kernels that fit constants and score stand-ins."""

from dataclasses import dataclass

import numpy as np

from permprune_core.backend.steps import LANES, LEADING_VECTORS, Outputs, Problem, Rows, Targets
from permprune_core.trees.arrays import Floats, Ints
from permprune_core.trees.work import Work
from permprune_gpu.device import Device, Struct, struct_of
from permprune_gpu.rows import node_records
from permprune_gpu.source import LOSS_CODES


@dataclass(frozen=True)
class KernelFitting:
    device: Device

    def load_targets(self, rows: Rows, values: Floats, weights: Floats, floors: Floats) -> object:
        cells = np.zeros((2, len(values), rows.stored.width))
        cells[:, :, : rows.count] = values, np.sqrt(weights)
        return [self.device.upload(each) for each in (*cells, floors)]

    def prepare(self, targets: Targets, problem: Problem, keeps_nodes: bool) -> Struct:
        device, loaded, batch = self.device, targets.rows.stored, problem.batch
        per_node = loaded.width if keeps_nodes else device.spans(loaded.padded) * LANES
        values, root_weights, floors = targets.stored
        return struct_of(
            "Fits",
            size=len(batch.nodes),
            loss=LOSS_CODES[targets.loss],
            keeps_nodes=keeps_nodes,
            nodes=device.upload(node_records(batch)),
            offsets=device.upload(batch.offsets),
            ids=device.upload(batch.ids),
            children=device.upload(batch.links.children),
            first_child=device.upload(batch.links.first_child),
            places=device.upload(problem.places),
            firsts=device.upload(problem.first_vectors),
            targets=values,
            root_weights=root_weights,
            floors=floors,
            values=device.empty(len(batch.nodes), per_node),
            slopes=device.empty(len(batch.nodes), per_node),
            vectors=device.empty(int(problem.first_vectors[-1]), loaded.width),
        )

    def gram(self, rows: Rows, prepared: Struct, chosen: Ints, constants: Floats) -> Work[Floats]:
        device, (count, columns) = self.device, constants.shape
        order, common = columns + LEADING_VECTORS, (rows.stored.struct, prepared)
        trees, matrices = device.upload(chosen), device.zeros(count, order, order)
        groups, given = count * device.spans(rows.stored.padded), device.upload(constants)
        yield from device.launch("linearise", groups, *common, count, trees, columns, given)
        yield from device.launch("gram", count * order, *common, trees, order, matrices)
        return device.download(matrices)

    def vectors(self, rows: Rows, prepared: Struct) -> Floats:
        return self.device.download(prepared.fields["vectors"])[:, : rows.count]

    def stand_ins(
        self, rows: Rows, prepared: Struct, pairs: Ints, bank: Outputs, columns: int
    ) -> Work[Floats]:
        device, count = self.device, pairs.shape[1]
        products = device.zeros(count, columns)
        arguments = (*map(device.upload, pairs), bank.matrix, columns, products)
        yield from device.launch("stand_ins", count, rows.stored.struct, prepared, *arguments)
        return device.download(products)

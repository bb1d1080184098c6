"""Launches the kernels for decision trees."""

from dataclasses import dataclass

import numpy as np

from permprune_core.backend.steps import Evaluation, Outputs, Rows
from permprune_core.pruning.decisions.reduced_error import swallowed_by
from permprune_core.trees.arrays import Floats, Ints
from permprune_core.trees.edits import Edits
from permprune_core.trees.losses import Metric
from permprune_core.trees.tree import Batch
from permprune_gpu.device import Device, struct_of
from permprune_gpu.source import LOSS_CODES


@dataclass(frozen=True)
class KernelDecisions:
    device: Device

    def route(self, rows: Rows, batch: Batch) -> Evaluation:
        device, loaded, shares = self.device, rows.stored, batch.shares
        routes = struct_of(
            "Routes",
            nodes=device.upload(batch.nodes),
            shares=None if shares is None else device.upload(shares),
            classes=0 if shares is None else shares.shape[1],
            leaves=device.empty(len(batch), loaded.width, dtype=np.int32),
        )
        matrix, roots = device.empty(len(batch), loaded.width), device.upload(batch.roots)
        groups = len(batch) * device.spans(loaded.width)
        device.launch("route", groups, loaded.struct, routes, len(batch), roots, matrix)
        return Evaluation(rows, batch, Outputs(matrix, np.arange(len(batch)), batch.ids), routes)

    def collapse(
        self, evaluation: Evaluation, edits: Edits, wanted: Ints, in_turn: bool
    ) -> Outputs:
        device, batch, loaded = self.device, evaluation.batch, evaluation.rows.stored
        trees, matrix = batch.tree[edits.node[wanted]], device.empty(len(wanted), loaded.width)
        device.launch(
            "collapse",
            len(wanted) * device.spans(loaded.width),
            loaded.struct,
            evaluation.stored,
            device.upload(edits.node),
            len(wanted),
            device.upload(wanted),
            device.upload(trees),
            device.upload(swallowed_by(batch, edits)) if in_turn else None,
            matrix,
        )
        return Outputs(matrix, np.arange(len(wanted)), batch.ids[trees])

    def leaf_losses(self, evaluation: Evaluation, loss: Metric) -> Floats:
        device, batch = self.device, evaluation.batch
        routed, totals = (
            (evaluation.rows.stored.struct, evaluation.stored),
            device.empty(len(batch.nodes)),
        )
        inputs = (LOSS_CODES[loss], device.upload(batch.tree))
        device.launch("leaf_losses", len(batch.nodes), *routed, *inputs, totals)
        return device.download(totals)

    def class_counts(self, evaluation: Evaluation, classes: int, weight: Floats) -> Floats:
        device, batch = self.device, evaluation.batch
        routed = (evaluation.rows.stored.struct, evaluation.stored)
        totals, weights = device.zeros(len(batch.nodes), classes), device.upload(weight)
        device.launch("class_counts", len(batch), *routed, classes, weights, totals)
        return device.download(totals)

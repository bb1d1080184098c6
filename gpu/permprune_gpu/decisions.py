"""Launches the kernels for decision trees."""

from dataclasses import dataclass

import numpy as np

from permprune_core.backend.steps import Evaluation, Outputs, Rows
from permprune_core.trees.arrays import Floats
from permprune_core.trees.losses import Metric
from permprune_core.trees.tree import Batch
from permprune_gpu.device import Device
from permprune_gpu.source import LOSS_CODES


@dataclass(frozen=True)
class KernelDecisions:
    device: Device

    def route(self, rows: Rows, batch: Batch) -> Evaluation:
        device, loaded, shares = self.device, rows.stored, batch.shares
        classes = 0 if shares is None else shares.shape[1]
        leaves = device.empty(len(batch), loaded.width, dtype=np.int32)
        routes = device.struct(
            "Routes", nodes=batch.nodes, shares=shares, classes=classes, leaves=leaves
        )
        matrix = device.empty(len(batch), loaded.width)
        warps = len(batch) * device.spans(loaded.width)
        device.launch("route", warps, loaded.struct, routes, len(batch), batch.roots, matrix)
        return Evaluation(rows, batch, Outputs(matrix, np.arange(len(batch)), batch.ids), routes)

    def leaf_losses(self, evaluation: Evaluation, loss: Metric) -> Floats:
        trees = evaluation.batch.tree
        totals = self.device.empty(len(trees))
        self._launch("leaf_losses", len(trees), evaluation, LOSS_CODES[loss], trees, totals)
        return self.device.download(totals)

    def class_counts(self, evaluation: Evaluation, classes: int, weight: Floats) -> Floats:
        totals = self.device.zeros(len(evaluation.batch.nodes), classes)
        self._launch("class_counts", len(evaluation.batch), evaluation, classes, weight, totals)
        return self.device.download(totals)

    def _launch(self, kernel: str, warps: int, routed: Evaluation, *arguments: object) -> None:
        self.device.launch(kernel, warps, routed.rows.stored.struct, routed.stored, *arguments)

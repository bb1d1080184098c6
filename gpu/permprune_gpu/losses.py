"""Losses, and the differences that the permutation test takes."""

from permprune_core.arrays import Ints
from permprune_core.backend import Rows, Stored
from permprune_core.options import Metric
from permprune_gpu.device import Device
from permprune_gpu.reductions import finite_medians
from permprune_gpu.source import LOSS_CODES


def losses(device: Device, rows: Rows, outputs: Stored, loss: Metric) -> Stored:
    results = device.empty(*outputs.shape)
    device.launch(
        "losses", outputs.size, rows.count, LOSS_CODES[loss], outputs, rows.target, results
    )
    return results


def allowances(device: Device, losses: Stored, margin: float, capped: bool) -> Stored:
    lines, width = losses.shape
    if margin == 0:
        return device.zeros(lines, width)
    medians = finite_medians(device, losses) if capped else device.zeros(lines)
    results = device.empty(lines, width)
    settings = (float(margin), int(capped))
    device.launch("allowances", losses.size, width, *settings, losses, medians, results)
    return results


def differences(
    device: Device, weight: Stored, before: Stored, allowance: Stored, after: Stored, ids: Ints
) -> Stored:
    lines, width = after.shape
    results = device.empty(lines, width)
    inputs = (weight, before, allowance, after, device.upload(ids))
    device.launch("differences", after.size, width, *inputs, results)
    return results


def pooled(device: Device, weight: Stored, before: Stored, after: Stored, ids: Ints) -> Stored:
    lines, width = after.shape
    results = device.empty(lines, 2 * width)
    device.launch("pooled", after.size, width, weight, before, after, device.upload(ids), results)
    return results

"""How far a variant's output is from a tree's: the identity check, and the guard's drift."""

import numpy as np

from permprune_core.arrays import Bools, Floats, Ints
from permprune_core.backend import Cache, Reference, Stored
from permprune_core.options import CLASS_LOSSES, Metric
from permprune_gpu.device import Device
from permprune_gpu.reductions import finite_medians
from permprune_gpu.source import LOSS_CODES


def spreads(device: Device, outputs: Stored) -> Stored:
    lines, width = outputs.shape
    medians, deviations = finite_medians(device, outputs), device.empty(lines, width)
    device.launch("deviations", outputs.size, width, outputs, medians, deviations)
    return finite_medians(device, deviations)


def same(
    device: Device, cache: Cache, reference: Reference, variants: Stored, trees: Ints
) -> Bools:
    lines, width = variants.shape
    current = (device.upload(trees), cache.outputs, cache.layout.ids)
    results = device.empty(lines, dtype=np.bool_)
    original = (reference.outputs, reference.spread)
    device.launch("same", lines, width, variants, *current, *original, results)
    return device.download(results)


def snap(device: Device, reference: Reference, variants: Stored, ids: Ints) -> Stored:
    lines, width = variants.shape
    results = device.empty(lines, width)
    original = (device.upload(ids), reference.outputs, reference.spread)
    device.launch("snap", variants.size, width, variants, *original, results)
    return results


def drifts(
    device: Device, reference: Reference, variants: Stored, ids: Ints, loss: Metric
) -> Floats:
    lines, width = variants.shape
    code, results = LOSS_CODES["zero-one" if loss in CLASS_LOSSES else loss], device.empty(lines)
    original = (device.upload(ids), reference.outputs, reference.rows.weight)
    device.launch("drifts", lines, width, code, variants, *original, results)
    return device.download(results)

"""Sums and medians along lines."""

from permprune_core.arrays import Floats
from permprune_core.backend import Rows, Stored
from permprune_gpu.device import Device


def sums(device: Device, matrix: Stored) -> Floats:
    lines, width = matrix.shape
    totals = device.empty(lines)
    device.launch("sums", lines, width, matrix, totals)
    return device.download(totals)


def averages(device: Device, rows: Rows, matrix: Stored) -> Floats:
    lines, width = matrix.shape
    results = device.empty(lines)
    device.launch("averages", lines, width, matrix, rows.weight, results)
    return device.download(results)


def finite_medians(device: Device, matrix: Stored) -> Stored:
    lines, width = matrix.shape
    sortable, medians = device.empty(lines, width), device.empty(lines)
    device.launch("finite_or_infinity", matrix.size, matrix, sortable)
    device.launch("sorted_medians", lines, width, device.sorted_lines(sortable), medians)
    return medians

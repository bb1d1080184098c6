"""The back end in NumPy: the readable definition that the kernels answer to. Internal."""

import platform

import numpy as np

from permprune_core.backend.steps import Backend
from permprune_cpu import baseline, counting, decisions, edits, fitting, formulas


class _Formulas:
    outputs = staticmethod(formulas.outputs)
    evaluate = staticmethod(formulas.evaluate)
    node_values = staticmethod(formulas.values_at)
    identical = staticmethod(edits.identical)


class _Edits:
    means = staticmethod(edits.means)
    propose = staticmethod(edits.propose)
    in_turn = staticmethod(edits.in_turn)
    collapse = staticmethod(decisions.collapse)


class _Tests:
    load = staticmethod(baseline.load)
    load_outputs = staticmethod(baseline.load_outputs)
    predictions = staticmethod(baseline.predictions)
    mean_losses = staticmethod(baseline.mean_losses)
    residual_sums = staticmethod(baseline.residual_sums)
    baseline = staticmethod(baseline.baseline)
    count = staticmethod(counting.count)


def numpy_backend(tile_bytes: int = 2**24) -> Backend:
    device = f"NumPy {np.__version__} on {platform.machine()}"
    return Backend("numpy", device, tile_bytes, _Formulas(), decisions, _Tests(), fitting, _Edits())

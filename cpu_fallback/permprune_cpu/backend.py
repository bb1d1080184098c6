"""The steps of this package, gathered as a `Backend`."""

import platform

import numpy as np

from permprune_core.backend.steps import Backend
from permprune_cpu import baseline, counting, decisions, fitting, formulas, proposals, variants


class _Formulas:
    outputs = staticmethod(formulas.outputs)
    evaluate = staticmethod(formulas.evaluate)
    node_values = staticmethod(formulas.values_at)
    identical = staticmethod(variants.identical)


class _Edits:
    means = staticmethod(proposals.means)
    propose = staticmethod(proposals.propose)
    in_turn = staticmethod(variants.in_turn)


class _Tests:
    load = staticmethod(baseline.load)
    load_outputs = staticmethod(baseline.load_outputs)
    predictions = staticmethod(baseline.predictions)
    mean_losses = staticmethod(baseline.mean_losses)
    residual_sums = staticmethod(baseline.residual_sums)
    baseline = staticmethod(baseline.baseline)
    count = staticmethod(counting.count)


def numpy_backend(tile_bytes: int = 2**26) -> Backend:
    device = f"NumPy {np.__version__} on {platform.machine()}"
    return Backend("numpy", device, tile_bytes, _Formulas(), decisions, _Tests(), fitting, _Edits())

"""Student's t, as the engine does not depend on SciPy."""

import math
from statistics import NormalDist

import numpy as np


def half_width(level: float, degrees: int | None) -> float:
    """In standard errors, of a central interval. Without degrees of freedom, it is the normal's."""
    if degrees is None:
        return NormalDist().inv_cdf((1 + level) / 2)
    # With t = sqrt(degrees) * tan(angle), the density is a power of the angle's cosine.
    angles = np.linspace(0, min(math.pi / 2, 12 / math.sqrt(degrees)), 2**14)
    density = np.cos((angles[1:] + angles[:-1]) / 2) ** (degrees - 1)
    shares = np.append(0, density.cumsum()) / density.sum()
    return math.sqrt(degrees) * math.tan(np.interp(level, shares, angles))

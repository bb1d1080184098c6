"""How much each column does for a decision tree."""

from collections import defaultdict
from typing import Any

import numpy as np

from permprune_jobs._gpdt.fitness import bits


def bits_saved(tree: dict[str, Any]) -> defaultdict[str | int, float]:
    """By column, how far its splits lower the entropy of the training rows' classes."""
    saved = defaultdict[str | int, float](float)
    below: list[float] = []  # the bits at the root of each subtree that has no parent yet
    for node in reversed(tree["nodes"]):
        own = float(bits(node["count"] * np.array(node["shares"])))
        if "split" in node:
            branches = len(node["cuts"]) + 1 if "cuts" in node else len(node["categories"])
            column = node["split"].strip() if isinstance(node["split"], str) else node["split"]
            saved[column] += max(own - sum(below[-branches:]), 0)
            del below[-branches:]
        below.append(own)
    return saved

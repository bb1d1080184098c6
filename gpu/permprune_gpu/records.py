"""The records and numbers that the kernels share with Python. Their C forms are generated."""

from enum import IntEnum
from typing import Any

import numpy as np

from permprune_core.backend.ledger import ENTRY
from permprune_core.trees.tree import DECISION_NODE, NODE

STACK_HEIGHT = 24  # a formula that needs a higher stack is evaluated node by node
WORD_BITS = 30  # of the flip matrix; 3 and 5 both divide it
FLIP_BATCH = 128
WIDEST_LOOKUP = 5  # differences whose subsets one table sums
TABLE_CELLS = WORD_BITS // WIDEST_LOOKUP * 2**WIDEST_LOOKUP  # for each word of a test


class Kind(IntEnum):
    CHILD = 0
    CLOSEST = 1
    MEAN = 2


class State(IntEnum):
    ABSENT = 0
    IDENTICAL = 1
    DIFFERS = 2
    HOPELESS = 3


def _record(**fields: Any) -> np.dtype[Any]:
    return np.dtype(list(fields.items()), align=True)


_INT, _REAL = np.int32, np.float64

# `first` is a node's first operand, and `next` its parent's next. `cells` is an address, and
# `place` counts the inner nodes. The path to the root `is_affine` if it only scales and shifts.
LINK = _record(
    cells=np.int64,
    **dict.fromkeys("row_mask tree depth parent first next place is_affine".split(), _INT),
)
NEAREST = _record(distance=_REAL, source=_INT)
SUGGESTION = _record(mean=_REAL, closest=_INT, parent=_INT, states=(np.uint8, len(Kind)))
# Of a decision tree: the range of its leaves' values, and its training gain over the price.
SUBTREE = _record(least=_REAL, greatest=_REAL, excess=_REAL)
# An edit, or else the place of a tree's outputs. With an id of -1, there is nothing to test.
VARIANT = _record(id=_INT, place=_INT, node=_INT, source=_INT, value=_REAL)
# The tolerance is that at the median output. A variant's summed loss must stay below the budget.
SUMMARY = _record(
    mean_loss=_REAL,
    centre=_REAL,
    tolerance=_REAL,
    budget=_REAL,
    drift_slack=_REAL,
    finite_rows=_REAL,
    finite_probes=_REAL,
)
TALLY = _record(count=_INT, outcome=_INT, spent=_INT, is_open=_INT, vetoes=_INT)
# `differs` is set if an identical edit no longer is, together with those before it.
PROPOSAL = _record(
    node=_INT, source=_INT, verdict=_INT, differs=_INT, value=_REAL, p=_REAL, q=_REAL
)
# One tree's part in a round. Of the `size` proposals, only the `listed` ones could be accepted.
# If they are tested, theirs are the tests from `first_test` on.
FAMILY = _record(**dict.fromkeys("size listed is_identical first_test chosen".split(), _INT))
# What has become of one tree over all the rounds.
HISTORY = _record(tests=np.int64, length=_INT, largest_family=_INT, is_going=_INT)
# All that the host learns of a round. `trees` and `nodes` are of those with listed proposals.
PROGRESS = _record(**dict.fromkeys("trees nodes listed tests turns explained edits".split(), _INT))

RECORDS = {
    "Node": NODE,
    "Split": DECISION_NODE,
    "Link": LINK,
    "Nearest": NEAREST,
    "Suggestion": SUGGESTION,
    "Subtree": SUBTREE,
    "Variant": VARIANT,
    "Summary": SUMMARY,
    "Tally": TALLY,
    "Proposal": PROPOSAL,
    "Family": FAMILY,
    "History": HISTORY,
    "Progress": PROGRESS,
    "Entry": ENTRY,
}
NUMBERS = {
    "double": np.dtype(np.float64),
    "i64": np.dtype(np.int64),
    "int": np.dtype(np.int32),
    "unsigned": np.dtype(np.uint32),
    "short": np.dtype(np.int16),
    "u8": np.dtype(np.uint8),
    "bool": np.dtype(np.bool_),
}

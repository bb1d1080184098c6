"""The questions that the rules ask about edits. Formulas and decision trees each answer them."""

from typing import Protocol

from permprune_core.backend.flips import TestPlan
from permprune_core.backend.steps import Baseline, Proposals
from permprune_core.stats.permutation import Tested
from permprune_core.trees.arrays import Bools, Floats
from permprune_core.trees.edits import Edits
from permprune_core.trees.tree import Batch


class Judge(Protocol):
    """Holds edits of the current trees against the submitted ones, so losses cannot pile up."""

    baseline: Baseline

    @property
    def batch(self) -> Batch:
        """The current trees."""

    def move_on(self, batch: Batch) -> None:
        """Make these the current trees. They are smaller, and keep their ids."""

    def constants(self) -> Edits:
        """For each node that is not a constant yet, the one that could replace it."""

    def propose(self) -> Proposals: ...

    def test(self, edits: Edits, plan: TestPlan, ceilings: Floats) -> Tested:
        """Each edit alone."""

    def pass_in_turn(self, edits: Edits, identical: Bools, plan: TestPlan) -> Bools:
        """Whether each edit, with those before it, is still identical, or else has `p <= alpha`."""

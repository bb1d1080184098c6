"""The search that goes on from grown formulas, with shapes as further moves."""

from permprune_core.algebra.expressions import Expression, expression_of, number
from permprune_core.fitting.goals import Goal
from permprune_core.searching.growths import Growing
from permprune_core.searching.loop import Loop, Parent
from permprune_core.searching.screening import Screen

_WHOLE = number(0.0)  # the parent of moves that are whole formulas


class Shaping(Growing):
    """It comes second, as a shape that mimics a law of products would take that law's turns."""

    def __init__(self, loop: Loop, earlier: Growing, starts: list[Expression]) -> None:
        super().__init__(loop, earlier.products, starts)
        self.archive, self.grown = dict(earlier.archive), earlier.grown
        self._screen: Screen | None = None

    def parents(self, sample: Goal) -> list[Parent]:
        """Returns each parent with the best shapes, and with the usual moves if it is new."""
        if not (chosen := list(self.next_parents())):
            return []
        parents = [self.parent(each, sample) for each in chosen if each.tobytes() not in self.grown]
        if self._screen is None or self._screen.goal is not self.loop.goal:
            self._screen = Screen(self.loop.goal, self.products, self.loop.seed)
            parents.append(Parent(self, _WHOLE, self._screen.first_moves()))
        for tree in map(expression_of, chosen):
            parents.append(Parent(self, _WHOLE, self._screen.moves(tree)))
            self.newcomers += self._screen.narrow_peaks(tree)
        return parents

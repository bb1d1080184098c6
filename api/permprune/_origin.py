"""What a result remembers of its request, so that it can be drawn or converted later."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from permprune._errors import PermpruneError
from permprune._requests import JudgedRequest
from permprune_core.decisions.model import DecisionTree
from permprune_core.formulas.refine.pipeline import Refining
from permprune_core.pipeline import Pruning
from permprune_core.pruning.edits import replay
from permprune_core.tree import Tree


@dataclass(frozen=True, slots=True)
class Origin:
    """It takes no part in a result's equality, and a pickled result leaves the rows behind."""

    request: JudgedRequest | None = field(default=None, compare=False)
    number: int = field(default=0, compare=False)
    pruning: Pruning | Refining | None = field(default=None, compare=False)  # if done here
    draw: Callable[[Any], str] | None = field(default=None, compare=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Origin, ()

    def __deepcopy__(self, memo: object) -> "Origin":
        return self

    def known_request(self) -> JudgedRequest:
        if self.request is None:
            raise PermpruneError("This needs a result as it was returned, not a stored copy.")
        return self.request

    def trees(self, edits: Sequence[Any]) -> tuple[Tree, Tree]:
        """The tree before and after. A service sends no trees, so its edits are replayed."""
        if self.pruning:
            return self.pruning.trees(self.number)
        request = self.known_request()
        tree = request.notation().read(request.trees[self.number])
        has_values = not isinstance(tree, DecisionTree)
        changes = [(edit.node, edit.source, edit.value if has_values else None) for edit in edits]
        return tree, replay(tree, changes)

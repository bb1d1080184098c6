"""What a result remembers of its request, so that it can be drawn or converted later."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from permprune._errors import PermpruneError
from permprune._requests import PruneRequest
from permprune_core.pruning.edits import replay
from permprune_core.tree import Tree

if TYPE_CHECKING:
    from permprune._results import PruneResult


@dataclass(frozen=True)
class Origin:
    """It takes no part in a result's equality, and a pickled result leaves the rows behind."""

    request: PruneRequest | None = field(default=None, compare=False)
    number: int = field(default=0, compare=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Origin, ()

    def __deepcopy__(self, memo: object) -> "Origin":
        return self

    def known_request(self) -> PruneRequest:
        if self.request is None:
            raise PermpruneError("This needs a result as `prune` returned it, not a stored copy.")
        return self.request

    def trees(self, result: "PruneResult") -> tuple[Tree, Tree]:
        """The tree before and after."""
        if result.error:
            raise PermpruneError(f"The tree was not read. {result.error.message}")
        request = self.known_request()
        source = request.trees[self.number]
        parsed = source if isinstance(source, Tree) else request.notation().read(source)
        changes = [(edit.node, edit.source, edit.value) for edit in result.edits]
        return parsed, replay(parsed, changes)

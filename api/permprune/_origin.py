"""Where a result came from, so that it can predict, be converted and be drawn later."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from permprune._errors import PermpruneError
from permprune._lineage import Lineage, Observed, Setup, Trees, Wrapping
from permprune._observing import losses_of, observed
from permprune._requests import FitRequest, JudgedRequest, RefineRequest
from permprune._storing import VERSION, Stored, restored, stored
from permprune_core.calls import Fitting, Pruning
from permprune_core.calls.refining import Refining
from permprune_core.trees.decision_tree import DecisionTree
from permprune_core.trees.edits import replay


@dataclass(frozen=True, slots=True)
class Origin:
    """It takes no part in a result's equality. It has a request or, if unpickled, what was kept."""

    request: JudgedRequest | None = field(default=None, compare=False)
    number: int = field(default=0, compare=False)
    made: Pruning | Refining | Fitting | Trees | None = field(default=None, compare=False)
    draw: Callable[[Any], str] | None = field(default=None, compare=False)
    kept: Stored | None = field(default=None, compare=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Origin, (None, 0, None, self.draw, self.kept)

    def __deepcopy__(self, memo: object) -> "Origin":
        return self

    def for_pickling(self, result: Any) -> "Origin":
        is_outdated = self.kept is not None and self.kept["version"] < VERSION
        return (
            replace(self, kept=stored(self.lineage(result)))
            if self.request or is_outdated
            else self
        )

    def setup(self) -> Setup:
        return Setup(**self.kept["setup"]) if self.kept else Setup.of(self._request())

    def _request(self) -> JudgedRequest:
        if self.request is None:
            raise PermpruneError(
                "This needs a result as it was returned or pickled. A copy that was dumped as "
                "JSON, or pickled by the first release, has only its fields."
            )
        return self.request

    def lineage(self, result: Any) -> Lineage:
        if self.kept:
            return restored(self.kept)
        request = self._request()
        source = request.trees[self.number]
        trees = None if result.error else self.trees(result).as_judged(result)

        def observe() -> Observed:
            assert trees
            return observed(request, trees, source, result)

        submitted = source if isinstance(source, str) and result.error else ""
        wrapping = Wrapping(*request._wrapping)
        own = (
            Setup.of(request),
            request.scope,
            submitted,
            trees,
            observe,
            wrapping,
            request.ranges,
        )
        return Lineage(*own, lambda: losses_of(request, trees.after, result) if trees else None)

    def trees(self, result: Any) -> Trees:
        """Returns them unscaled. From a service, its text is read or its edits are replayed."""
        if isinstance(self.made, Trees):
            return self.made
        if self.made:
            return Trees(*self.made.trees(self.number))
        assert self.request
        read = self.request.notation().read
        if isinstance(self.request, FitRequest):
            return Trees(read(result.tree), read(result.tree))
        tree = read(self.request.trees[self.number])
        if isinstance(self.request, RefineRequest):
            return Trees(tree, read(result.tree), [read(point.tree) for point in result.front])
        return Trees(tree, replayed(tree, result.edits))


def replayed(tree: Any, edits: list[Any]) -> Any:
    has_values = not isinstance(tree, DecisionTree)
    return replay(tree, [(e.node, e.source, e.value if has_values else None) for e in edits])

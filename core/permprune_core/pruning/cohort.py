"""Trees of one kind, with their loss. What differs between the kinds is behind these methods."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from permprune_core.backend.ledger import Ledger
from permprune_core.backend.steps import Backend, Outputs, Rows
from permprune_core.pruning.notices import about_losses
from permprune_core.text.dialect import Notation, Scope
from permprune_core.trees.arrays import Floats, Ints, Records, finite_lists
from permprune_core.trees.errors import Notice
from permprune_core.trees.labels import Label
from permprune_core.trees.losses import Metric
from permprune_core.trees.options import Options
from permprune_core.trees.table import Table
from permprune_core.trees.tree import Batch, Tree

ROWS_FOR_TESTED_EDITS = 20  # under `noninferior`


@dataclass(frozen=True)
class Cohort(ABC):
    """A tree's position is its place in `batch`, and its number is its place in the request."""

    numbers: list[int]
    batch: Batch
    loss: Metric
    scope: Scope

    def take(self, positions: Ints) -> Self:
        """Returns the cohort of these trees alone."""
        return replace(self, numbers=[], batch=self.batch.take(positions).renumbered())

    @abstractmethod
    def outputs(self, backend: Backend, rows: Rows, batch: Batch) -> Outputs: ...

    @abstractmethod
    def prune(
        self, backend: Backend, rows: Rows, batch: Batch, options: Options, ledger: Ledger
    ) -> Batch:
        """Prunes one tile of the trees."""

    def retries(
        self,
        backend: Backend,
        table: Table,
        before: Batch,
        after: Batch,
        edits: Records,
        options: Options,
    ) -> dict[int, "Cohort"]:
        """Returns, by position, a stricter cohort for each tree that must be pruned again."""
        return {}

    @abstractmethod
    def notices(self, table: Table, options: Options) -> Iterator[tuple[int, Notice]]:
        """Warns of pruning on these rows. Each warning comes with its tree's position."""

    def findings(
        self, backend: Backend, table: Table, losses: Floats, options: Options
    ) -> list[tuple[int, Notice]]:
        """Warns of what these rows show of the submitted trees, which have these `losses`."""
        return list(about_losses(losses, table, options))

    def unjudged_terms(
        self, table: Table, after: Batch, options: Options
    ) -> Iterator[tuple[int, Notice]]:
        """Warns of what these rows cannot show of the trees, which became `after`."""
        return iter(())

    def with_causes(
        self, notices: Iterable[tuple[int, Notice]], batch: Batch, table: Table, rows: str
    ) -> Iterator[tuple[int, Notice]]:
        """Adds to each warning about these trees' losses what the table shows of its cause."""
        return iter(notices)

    def coded(self, table: Table) -> Table:
        """Returns the table as numbers alone."""
        return table

    def probes(self, table: Table, options: Options) -> Table | None:
        return None

    def path_steps(self, backend: Backend, options: Options) -> int:
        return 0

    def tree(self, batch: Batch, position: int) -> Tree:
        """Returns one tree of a batch that holds these trees, as submitted or as pruned."""
        return batch.tree_at(position)

    def written(
        self, backend: Backend, notation: Notation, pruned: Batch, sources: Sequence[object]
    ) -> list[Any]:
        """Writes some pruned trees, whose ids are their positions, in the request's dialect."""
        return notation.write_all(pruned, sources, backend.text)

    def constant(self, position: int, node: int, value: float) -> Label:
        """Returns the value to report for an edit that makes this node a leaf."""
        return value

    def predictions(self, position: int, outputs: Floats) -> list[Any]:
        return finite_lists(outputs)

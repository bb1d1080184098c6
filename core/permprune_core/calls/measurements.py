"""What real measurements need said: chi-squared, and where they break the test's assumptions."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np

from permprune_core.backend.steps import Backend
from permprune_core.fitting.descent import problem_of
from permprune_core.fitting.fit import is_excessive
from permprune_core.fitting.noise import Noise
from permprune_core.pruning.cohort import Cohort
from permprune_core.pruning.decisions.reduced_error import leaf_counts
from permprune_core.pruning.engine import evaluate_cohort
from permprune_core.stats.series import Series
from permprune_core.text.dialect import Scope
from permprune_core.trees.arrays import Floats, Ints, finite_lists
from permprune_core.trees.errors import Notice, notice, quoted
from permprune_core.trees.losses import LOSSES, NUMERIC_LOSSES, Metric
from permprune_core.trees.overlap import shared_groups
from permprune_core.trees.table import Table
from permprune_core.trees.tree import NODE, Batch

_MOST_DECADES, _LOW_QUANTILE = 3, 0.1  # a few targets near 0 do not make a wide range
_WILD_ROWS_SHOWN = _CAUSES_SHOWN = 5

Notices = list[tuple[int, Notice]]


class Complete(NamedTuple):
    """The rows of a table that lack no value which is needed."""

    table: Table
    positions: Ints  # among the rows that were given
    notices: list[Notice]


def without_gaps(table: Table, columns: Iterable[int], name: str, scope: Scope) -> Complete:
    """Leaves out the rows that lack their target or one of the columns, unless none would stay."""
    gaps = {column: int(np.isnan(table.X[:, column]).sum()) for column in columns}
    needed = [column for column, count in gaps.items() if 0 < count < len(table)]
    if not (is_kept := table.are_complete(needed)).any():
        is_kept, needed = table.are_complete([]), []
    counts = {quoted(scope.shown_name(column)): gaps[column] for column in needed}
    counts["the target"] = int((~table.are_complete([])).sum())
    causes = [f"{what} in {count:,}" for what, count in counts.items() if count]
    more = ", and so on" if causes[_CAUSES_SHOWN:] else ""
    given = f"{len(table):,} {name}".strip()
    message = (
        f"Of the {given} rows, {(~is_kept).sum():,} had no part. A value was missing for "
        f"{', '.join(causes[:_CAUSES_SHOWN])}{more}."
    )
    notices = [notice("rows_left_out", message)] if causes else []
    return Complete(table.select(is_kept), np.flatnonzero(is_kept), notices)


def chi_squared(
    backend: Backend, cohort: Cohort, batch: Batch, tables: Iterable[Table], fitted: Ints | int = 0
) -> tuple[dict[str, Sequence[Any]], Notices]:
    """Returns the trees' chi-squared fields and warnings, over the rows that have error bars.

    `fitted` says how many of their constants were fitted to those rows.
    """
    tables = [table for table in tables if table.sigma is not None and len(table)]
    if not tables or cohort.loss not in NUMERIC_LOSSES:
        return {}, []
    squared, totals = replace(cohort, batch=batch, loss="squared"), np.zeros(len(batch))
    for table in tables:
        losses, _ = evaluate_cohort(backend, squared, table.weighted_by_sigma("squared"), False)
        with np.errstate(all="ignore"):
            totals += losses * len(table) / np.float64(table.noise_variance("squared"))
    degrees = np.maximum(sum(map(len, tables)) - np.broadcast_to(fitted, len(batch)), 0)
    fields = {"chi_squared": finite_lists(totals), "degrees_of_freedom": degrees.tolist()}
    return fields, list(_about_scatter(totals, degrees))


def constant_counts(batch: Batch) -> Ints:
    """Counts the constants that a fit could move in each tree, or a decision tree's leaves."""
    if batch.nodes.dtype == NODE:
        return problem_of(batch, most=batch.longest).counts
    return leaf_counts(batch)


def _about_scatter(totals: Floats, degrees: Ints) -> Iterator[tuple[int, Notice]]:
    for at in np.flatnonzero(is_excessive(totals, degrees)).tolist():
        message = (
            f"The scatter is {math.sqrt(totals[at] / degrees[at]):.2g} times the error bars: "
            f"chi-squared is {totals[at]:.4g} on {degrees[at]:,} degrees of freedom. Either the "
            "model misses something or `sigma` is too small."
        )
        yield at, notice("excess_scatter", message)


def with_scalings_told(about_scatter: Notices, excesses: Iterable[float], table: Table) -> Notices:
    """Adds to the notices of `chi_squared` how far each tree's errors and bands were widened."""
    found = dict(about_scatter)
    for at, excess in enumerate(excesses):
        if excess > 1:
            known = "the error bars" if table.sigma is not None else "what counting gives"
            cause = found[at]["message"] if at in found else f"The scatter is more than {known}."
            effect = f"The standard errors and bands were scaled by {excess:.3g} to match."
            found[at] = notice("excess_scatter", f"{cause} {effect}")
    return list(found.items())


def about_a_series(series: Series | None) -> Iterator[Notice]:
    if series:
        yield notice(
            "dependent_rows",
            f"Neighbouring residuals are correlated (r = {series.correlation:.2f}), and the errors "
            "allow for that. If the rows are sorted but are no series, the formula misses a trend.",
        )


def about_wild_rows(noise: Noise, table: Table) -> Iterator[Notice]:
    if count := int(noise.is_wild.sum()):
        rows, y = np.flatnonzero(noise.is_wild)[:_WILD_ROWS_SHOWN], np.asarray(table.y)
        shown = ", ".join(f"{y[at]:.10g} where about {noise.signal[at]:.3g} is due" for at in rows)
        yield notice(
            "wild_rows",
            f"Of {len(table):,} rows, {count:,} lay far from all the rest and had no part in the "
            f"fit: the target is {shown}{', and so on' if count > len(rows) else ''}. To keep "
            "every row, ask for the loss `squared`.",
        )


def about_tables(tables: dict[str, Table], loss: Metric | None, trees: int) -> Notices:
    """Warns every tree of faults in the tables, the first of which is the validation rows.

    `loss` is `None` if the noise was learnt, so that it suits the targets.
    """
    found = [*(_about_range(list(tables.values()), loss) if loss else ()), *_about_groups(tables)]
    return list(product(range(trees), found)) if found else []


def _about_range(tables: list[Table], loss: Metric) -> Iterator[Notice]:
    is_additive = loss in NUMERIC_LOSSES and LOSSES[loss].link == "linear"
    if not is_additive or any(each.weight is not None for each in tables):
        return
    y = np.concatenate([np.asarray(table.y) for table in tables])
    if y.min() > 0 or y.max() < 0:
        logs = np.log10(np.abs(y))
        if logs.max() - np.quantile(logs, _LOW_QUANTILE) > _MOST_DECADES:
            yield notice(
                "wide_range",
                f"The targets span {np.ptp(logs):.1f} decades, and the {loss} loss hardly sees the "
                "small ones. If those matter, use the loss `relative`, or give `sigma`.",
            )


def _about_groups(tables: dict[str, Table]) -> Iterator[Notice]:
    grouped = [name for name, table in tables.items() if table.groups is not None]
    for name in (name for name in tables if grouped and name not in grouped):
        yield notice(
            "dependent_rows",
            f"The {grouped[0]} rows have groups, but the {name} rows have none, and so count as "
            "independent. Give their `groups` too.",
        )
    for one, other in combinations(grouped, 2):
        if count := shared_groups(tables[one], tables[other]):
            yield notice(
                "shared_rows",
                f"The {one} and the {other} rows share {count:,} of their groups, so neither is "
                "new to the other. Keep each group in one table, or give them different labels.",
            )


def noise_fields(noise: Noise, positions: Ints) -> dict[str, Any]:
    """Returns a result's field `noise`, given where its rows were among those that were sent."""
    return {"kind": noise.kind, "wild_rows": positions[noise.is_wild].tolist()}

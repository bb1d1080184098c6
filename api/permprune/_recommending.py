"""Which of several results to start with, and one sentence that says why."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from permprune._backends import host_backend
from permprune._model import LossSums
from permprune._results import FitResult
from permprune_core.calls.ranking import RowLosses, Standing, standings
from permprune_core.pruning.cohort import ROWS_FOR_TESTED_EDITS
from permprune_core.stats.choice import choose
from permprune_core.trees.options import Options
from permprune_core.trees.progress import checkpoint
from permprune_core.trees.table import Table

_NEAR_THE_BEST, _FAR_WORSE = 1.1, 2.0  # times the least loss


class Recommendation(NamedTuple):
    number: int  # from 1
    reason: str


def recommendation(results: Sequence[Any]) -> Recommendation | None:
    """Returns the result to start with, if there are several and they are about the same rows."""
    if len(results) < 2:
        return None
    are_fits = all(isinstance(result, FitResult) for result in results)
    if not are_fits and len(best_trade_offs(results)) != 1:
        return None
    usable = {n: each for n, each in enumerate(results, 1) if _is_usable(each)}
    kept = _unbeaten_on_holdout(usable)
    if not (found := _of_fits(usable) if are_fits else _of_models(kept)):
        return None
    if found.number not in kept:  # `fit` ranks by its own rows
        number = min(kept, key=lambda n: (kept[n].ruled_out, kept[n].score))
        reason = (
            f"The fitted rows favour {found.number}, but {number} beats it on the holdout rows."
        )
        return Recommendation(number, reason)
    if are_fits or not any(each.holdout for each in results):
        return found
    if len(kept) == 1 < len(usable):
        return found._replace(reason=f"Model {found.number} does best on the holdout rows.")
    passed_over = "Any that got worse on the holdout rows, or was beaten there, is passed over."
    return found._replace(reason=f"{found.reason} {passed_over}")


def _unbeaten_on_holdout(usable: dict[int, Any]) -> dict[int, Any]:
    """Leaves out each model whose holdout loss is past the margin of the least."""
    losses = {number: _holdout_loss(each) for number, each in usable.items()}
    known = {number: loss for number, loss in losses.items() if loss is not None}
    if len(known) < max(len(usable), 1):
        return usable
    model = usable[min(known, key=known.__getitem__)]._model
    table, loss = model.tables.get("holdout"), model.setup.loss or "squared"
    rounding = table.least_loss(loss) if table and table.y is not None else 0
    most = (1 + model.setup.margin) * min(known.values()) + rounding
    return {number: usable[number] for number in known if known[number] <= most}


def _holdout_loss(result: Any) -> float | None:
    """Returns the loss on holdout rows that are independent of the others, if there are any."""
    if not result._model.setup.holdout_rows:
        return None
    if isinstance(result, FitResult):
        is_repeated = any(each.code == "shared_rows" for each in result.warnings)
        loss = result.holdout_loss
    else:
        is_repeated, loss = result.holdout.repeated_rows > 0, result.holdout.loss_after
    return None if is_repeated else math.inf if loss is None else loss


def _of_models(usable: dict[int, Any]) -> Recommendation | None:
    if len(numbers := _trade_offs(usable)[0]) == 1:
        return Recommendation(numbers[0], f"Model {numbers[0]} is as small as any, and fits best.")
    front = {number: usable[number] for number in numbers}
    losses = []
    for result in front.values():
        checkpoint()
        losses.append(result._model.loss_sums())
    if len({each.table for each in losses if each}) > 1:
        return None
    if not all(each and each.left_out for each in losses):
        return _by_rule_of_thumb(front)
    found = dict(zip(numbers, _standings(list(front.values()), losses), strict=True))
    return _with_reason(found, {number: (each.nodes_after,) for number, each in front.items()})


def best_trade_offs(results: Sequence[Any]) -> list[list[int]]:
    """Returns, for each table and loss, the numbers of the models that none beats on size and loss.

    They go by size. A model that got worse on the holdout rows is passed over.
    """
    return _trade_offs({n: each for n, each in enumerate(results, 1) if _is_usable(each)})


def _trade_offs(usable: dict[int, Any]) -> list[list[int]]:
    fronts: dict[object, list[int]] = {}
    for number in sorted(usable, key=lambda n: (usable[n].nodes_after, usable[n].loss_after)):
        setup = usable[number]._model.setup
        front = fronts.setdefault((setup.loss, setup.rows), [])
        if not front or usable[number].loss_after < usable[front[-1]].loss_after:
            front.append(number)
    return list(fronts.values())


def _is_usable(result: Any) -> bool:
    if isinstance(result, FitResult):
        return bool(result.rank)
    if result.loss_after is None:
        return False
    held = result.holdout
    if not held or held.repeated_rows or held.p == 0 or held.loss_before is None:
        return True
    after = math.inf if held.loss_after is None else held.loss_after
    return bool(after <= held.loss_before * (1 + result._model.setup.margin))


def _standings(front: list[Any], losses: list[LossSums]) -> list[Standing]:
    model = front[0]._model
    sums = [
        RowLosses(*np.array([each.left_out, each.as_fitted or each.left_out])) for each in losses
    ]
    setup, sizes = model.setup, [(result.nodes_after,) for result in front]
    options = Options(alpha=setup.alpha, permutations=setup.permutations, seed=setup.seed)
    table = Table(np.empty((len(losses[0].left_out), 0)))
    most = math.inf
    if len(table) < ROWS_FOR_TESTED_EDITS:  # the test may then keep even a hopeless model
        most = _FAR_WORSE * min(each.left_out.mean() for each in sums)
    return standings(host_backend(model.scope), sums, sizes, table, options, losses[0].slack, most)


def _by_rule_of_thumb(front: dict[int, Any]) -> Recommendation:
    """Recommends among pickled results, which have no rows to test on."""
    least = min(each.loss_after for each in front.values())
    number = next(n for n, each in front.items() if each.loss_after <= _NEAR_THE_BEST * least)
    return Recommendation(number, f"Model {number} is the smallest within 10% of the least loss.")


def _of_fits(results: dict[int, Any]) -> Recommendation | None:
    found = {
        number: Standing(each.rank, each.p or 0.0, bool(each.ruled_out), each.recommended)
        for number, each in results.items()
    }
    if len({each.rank for each in found.values()}) < len(found):  # they come from several calls
        return None
    sizes = {n: (len(results[n].parameters), results[n].nodes or 0) for n in found}
    return _with_reason(found, sizes)


def _with_reason(found: dict[int, Standing], sizes: dict[int, Any]) -> Recommendation | None:
    number = next((n for n, each in found.items() if each.recommended), None)
    if number is None:
        return None
    rival = choose(found, lambda n: n != number and not found[n].ruled_out, lambda n: found[n].rank)
    if rival is None:
        others = {1: "", 2: ", and rules out the other"}.get(
            len(found), ", and rules out the others"
        )
        return Recommendation(number, f"The data supports model {number}{others}.")
    is_simpler = sizes[number] < sizes[rival] or found[number].rank > found[rival].rank
    first, second = sorted((number, rival))
    advantage = "is simpler" if is_simpler else "fits better"
    reason = f"The data cannot tell model {first} from {second}; model {number} {advantage}."
    return Recommendation(number, reason)

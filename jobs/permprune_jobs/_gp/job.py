"""The GP job: from rows to a pruned or refined formula."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from pydantic import Field

import permprune
from permprune import FittedConstant, FrontPoint, RequestError, VariableImportance
from permprune._drafts import Draft
from permprune._requests import parse_table
from permprune_core.trees.arrays import finite_lists
from permprune_core.trees.losses import LOSSES, Loss
from permprune_core.trees.table import Table
from permprune_jobs._gp.evolution import evolve
from permprune_jobs._gp.settings import GPSettings, PresetName
from permprune_jobs._gp.trees import Alphabet
from permprune_jobs._inputs import GivenRows, Progress, Service, parse_like, without_errors
from permprune_jobs._results import JobResult

_LARGEST = 1e150


class GPResult(JobResult):
    """A formula that was refined, which takes no `edits`. The fields are as in `RefineResult`."""

    front: list[FrontPoint] = Field(description="By rising size. It holds `tree`.")
    suggested: int
    constants: list[FittedConstant]
    variables: list[VariableImportance]


def run_gp(
    training: GivenRows,
    validation: GivenRows | Literal["same"],
    test: GivenRows | None = None,
    *,
    columns: Sequence[str] | None = None,
    preset: PresetName = "rockett",
    service: Service = permprune,
    progress: Progress | None = None,
    **settings: Any,
) -> JobResult:
    """Evolves a formula on the training rows, and prunes or refines it on the validation rows.

    Each set of rows is a pair `(X, y)`, or a dict that also has `sample_weight`, `groups` or
    `sigma`. With too few rows to spare any, give `"same"` for the validation rows. `tree` and
    `original` are in dialect `infix`.

    For your own data, give `preset="table"`. It fits constants, scales each tree linearly, and
    refines the best, which gives a `GPResult`. The default preset has these settings, of Rockett
    (2018): `operators="add,sub,mul,aq,neg"`, `population=100`, `elitism=0.1`, `evaluations=20000`,
    `node_limit=128`, `internal_share=0.9`, `mutation_depth=4`, `prune_every=None`,
    `standardise=False`, `linear_scaling=False`, `fit_steps=0`, `refine=False`,
    `loss="squared"`, `rule="noninferior"`, `seed=0`. Set `standardise` for data whose values are
    far from 1. The formula is then still written in the data's own units.
    """
    chosen = GPSettings.from_preset(preset, **settings)
    rows = parse_table("rows", training, columns)
    _check_training(rows, chosen)
    is_one_table = isinstance(validation, str) and validation == "same"
    unseen = rows if is_one_table else parse_like(rows, validation, columns)
    holdout = None if test is None else parse_like(rows, test, columns)
    if holdout and holdout.y is None:
        raise RequestError("test: every target must be a number")
    best = evolve(service, rows, chosen, progress).packed()
    options = Alphabet(chosen.operators, rows.X.shape[1]).reading | {"outputs": ["infix", "json"]}
    [before] = without_errors(service.evaluate(best, unseen, **options))
    options |= {"holdout": holdout, "seed": chosen.seed, "loss": chosen.loss}
    fields: dict[str, Any] = {"original": _infix(before), "evaluations": chosen.evaluations}
    fields["baselines"] = baselines(rows, holdout, chosen.loss) if holdout else {}

    if not chosen.refine:
        options |= {"training": "same" if is_one_table else None, "rule": chosen.rule}
        [pruned] = without_errors(service.prune(best, unseen, None, **options))
        return JobResult.from_draft(Draft.from_result(pruned), tree=_infix(pruned), **fields)
    options |= {"training": "same" if is_one_table else rows, "vocabulary": chosen.operators}
    [refined] = without_errors(service.refine(best, unseen, None, **options))
    return GPResult.from_draft(_in_infix(Draft.from_result(refined)), **fields)


def refit(result: GPResult, table: Table) -> GPResult:
    """Returns the result with its constants fitted to these rows, which are all that there are."""
    draft = Draft.from_result(result)
    return _in_infix(draft).finish() if draft.refit(table) else result


def _in_infix(draft: Draft) -> Draft:
    """Writes a refined formula and its front as a job's result has them."""
    for each in (draft.fields, *draft.fields["front"]):
        each["tree"] = each["outputs"]["infix"]
    if draft.fields["status"] == "refined":
        draft.fields["status"] = "pruned"
    return draft


def _check_training(rows: Table, settings: GPSettings) -> None:
    if rows.y is None or rows.text or not np.isfinite(rows.X).all():
        raise RequestError("training: every cell must be a finite number")
    if settings.preset == "table" and max(np.abs(rows.X).max(), np.abs(rows.y).max()) > _LARGEST:
        raise RequestError(f"training: values over {_LARGEST:g} cannot be squared. Rescale them.")
    if settings.loss == "relative" and not ((rows.y > 0).all() or (rows.y < 0).all()):
        raise RequestError("training: the relative loss needs targets that all have one sign")


def _infix(result: Any) -> str:
    return str(result.outputs["infix"])


@np.errstate(all="ignore")
def baselines(training: Table, test: Table, loss: Loss = "squared") -> dict[str, float | None]:
    """Returns the test errors of the training rows' mean, and of their least-squares line.

    Under the relative loss, both are for the targets' logarithms.
    """
    y, test_y = (LOSSES[loss].on_link(np.asarray(rows.y)) for rows in (training, test))
    weight, test_weight = (rows.weighted_by_sigma(loss).unit_weights() for rows in (training, test))
    X = training.X
    centre, spread, mean = weight @ X / len(X), X.std(axis=0), weight @ y / len(y)
    scale = np.where((spread > 0) & np.isfinite(spread), spread, np.inf)
    scaled = np.nan_to_num(np.column_stack([(X - centre) / scale, y - mean]))
    scaled *= np.sqrt(weight)[:, None]
    line = mean + (test.X - centre) / scale @ np.linalg.lstsq(scaled[:, :-1], scaled[:, -1])[0]
    rivals = {"line": line, "constant": mean, "variance": test_weight @ test_y / len(test_y)}
    errors = [np.square(own - test_y) @ test_weight / len(test_y) for own in rivals.values()]
    return dict(zip(rivals, finite_lists(np.array(errors)), strict=True))

"""The GPDT job: from a table to a pruned decision tree."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import Field

import permprune
from permprune import RequestError
from permprune._drafts import Draft
from permprune._requests import parse_table
from permprune._results import Account
from permprune_core.text.dialects.decision_trees import build_decision_tree
from permprune_core.trees.arrays import Ints
from permprune_core.trees.decision_tree import DecisionTree, with_intervals_merged
from permprune_core.trees.errors import quoted
from permprune_core.trees.labels import Label, canonical, codes_of, in_order, plain_label
from permprune_core.trees.splitting import set_aside
from permprune_core.trees.table import Table
from permprune_jobs._gpdt.attributes import splits_for
from permprune_jobs._gpdt.search import TreeSearch
from permprune_jobs._gpdt.settings import GPDTSettings, PresetName
from permprune_jobs._gpdt.trees import LeafCounter
from permprune_jobs._inputs import GivenRows, Progress, Service, parse_like, without_errors
from permprune_jobs._results import JobResult

MOST_CLASSES = 1000
_ROWS_TO_SPARE, _SPARED_SHARE = 1000, 0.2  # with fewer, every row is worth more in the search
_FEW_CLASSES = 20


class GPDTResult(JobResult):
    """A decision tree. `tree` and `original` are in `json`, and `outputs["rules"]` is to read."""

    left_out: dict[str, str] = Field(description="Each column that was not used, and why.")
    history: list[tuple[int, float, float]] = Field(
        exclude=True,
        default_factory=list,
        description="After each step: the evaluations so far, and the best and the mean fitness.",
    )
    accuracy: float | None = Field(
        None, description="On the test rows or, without those, on all the rows that were given."
    )
    validation_rows: int | None = Field(
        None,
        description="Those that were set aside for pruning. With 0, it used the training rows.",
    )

    def _account(self) -> Account:
        account = Account("training" if self.validation_rows == 0 else "validation", "test")
        if self.holdout or self.accuracy is None:
            return account
        rows = "training and validation" if self.validation_rows else "training"
        caution = (
            f"Its accuracy of {self.accuracy:.1%} is on the {rows} rows, which it was made to fit. "
            "Expect less on new rows, and give test rows to measure that."
        )
        return account._replace(cautions=[caution])


def run_gpdt(
    training: GivenRows,
    test: GivenRows | None = None,
    *,
    columns: Sequence[str] | None = None,
    sample_weight: Any = None,
    groups: Any = None,
    keep: Collection[str | int] = (),
    categorical: Collection[str | int] = (),
    preset: PresetName = "default",
    service: Service = permprune,
    progress: Progress | None = None,
    **settings: Any,
) -> GPDTResult:
    """Evolves a decision tree for the classes in `y`, and prunes it.

    Each set of rows is a pair `(X, y)`. `X` may hold text and missing cells. `keep` names columns
    that are to be used although they look like identifiers, and `categorical` those whose numbers
    are categories. If `sample_weight` holds whole numbers, they count rows. Other weights are
    scaled to a mean of 1. Rows with one label in `groups` are set aside and tested together.

    Settings, with their defaults: `fitness="entropy"`, `data_weight=None`, `population=200`,
    `batch=50`, `evaluations=60000`, `patience=10000`, `crossover=0.8`, `mutation=1`, `x=1`,
    `duplicates=False`, `node_limit=500`, `validation_share=None`, `merge=True`,
    `rule="noninferior"`, `seed=0`.
    """
    chosen = GPDTSettings.from_preset(preset, **settings)
    everything = parse_table("rows", training, columns, sample_weight=sample_weight, groups=groups)
    everything = _with_weights_as_counts(everything)
    holdout = None if test is None else parse_like(everything, test, columns)
    classes, codes = _classes_of(everything)
    share = chosen.validation_share
    if share is None:
        share = _SPARED_SHARE if len(everything) >= _ROWS_TO_SPARE else 0
    kept, spared = set_aside(len(everything), share, chosen.seed, codes, everything.group_codes)
    rows, validation = everything.take(kept), everything.take(spared if len(spared) else kept)

    splits, left_out = splits_for(rows, codes[kept], keep, categorical)
    counter = LeafCounter(service, rows, splits, classes)
    search = TreeSearch(counter, chosen, progress)
    original = counter.as_json(search.run())
    options = {"rule": chosen.rule, "seed": chosen.seed, "holdout": holdout, "outputs": ["rules"]}
    [pruning] = without_errors(service.prune(original, validation, None, dialect="json", **options))
    draft = Draft.from_result(pruning)
    if chosen.merge:
        _merge_intervals(draft)
    for warning in () if len(spared) else draft.fields["warnings"]:
        warning["message"] = warning["message"].replace("validation rows", "training rows")
    error = pruning.holdout.loss_after if pruning.holdout else pruning.loss_after
    if len(spared) and not holdout:
        tree = draft.fields["tree"]
        error = without_errors(service.evaluate(tree, everything, dialect="json"))[0].loss
    return GPDTResult.from_draft(
        draft,
        original=original,
        evaluations=search.evaluations,
        left_out=left_out,
        history=search.history,
        accuracy=None if error is None else 1 - error,
        validation_rows=len(spared),
    )


def _with_weights_as_counts(rows: Table) -> Table:
    """Lets whole weights count rows, by repeating them if they are few. Others get a mean of 1."""
    if (weight := rows.weight) is None:
        return rows
    if (weight % 1).any():
        rows = replace(rows, weight=weight / weight[weight > 0].mean())
    elif weight.sum() < _ROWS_TO_SPARE:
        return replace(rows, weight=None).take(np.arange(len(rows)).repeat(weight.astype(np.int64)))
    return rows.without_weightless_rows()


def _merge_intervals(draft: Draft) -> None:
    trees, scope = draft.trees, draft.model.scope
    assert isinstance(trees.after, DecisionTree)
    merged = build_decision_tree(with_intervals_merged(trees.after), scope)
    if len(merged) < len(trees.after):
        draft.rewrite(trees._replace(after=merged))
        draft.fields |= {"status": "pruned", "nodes_after": len(merged)}


def _classes_of(rows: Table) -> tuple[list[Label], Ints]:
    """Returns the classes in order, and each row's place among them."""
    y = np.asarray(rows.target)
    keys = sorted(set(map(canonical, set(y.tolist()))), key=in_order)
    if len(keys) < 2:
        only = quoted(plain_label(keys[0]))
        raise RequestError(f"The target has only one class, {only}. A tree needs two or more.")
    if len(keys) > min(MOST_CLASSES, max(_FEW_CLASSES, len(rows) / 2)):
        raise RequestError(
            f"The target has {len(keys)} different values in {len(rows)} rows, which is too many "
            "for classes. To predict a number, use the gp job."
        )
    spellings = {canonical(label): label for label in y.tolist() if isinstance(label, str)}
    codes = codes_of(y, {key: code for code, key in enumerate(keys)}, -1).astype(np.int64)
    return [plain_label(spellings.get(key, key)) for key in keys], codes

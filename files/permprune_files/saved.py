"""A whole response as a file, and the predictions and bands that its models give for new rows."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import BaseModel

from permprune import EvaluateResult, Scaling
from permprune._model import Model, Setup, Trees, Wrapping, band_of
from permprune._requests import EvaluateRequest, JudgedRequest, filled_by_name
from permprune._results import Noise, Uncertainty
from permprune_core.text.dialects import DialectName
from permprune_core.trees.arrays import finite_lists
from permprune_core.trees.losses import Loss
from permprune_core.trees.options import Options
from permprune_files.models import MODEL_FORMATS
from permprune_files.sources import Source

_OF_THE_REQUEST = {"dialect", "operators", "constants", "first_index", "loss"}
_COLUMNS = {"predictions": "prediction", "lower": "lower", "upper": "upper"}


class SavedResult(BaseModel):
    tree: Any = None
    uncertainty: Uncertainty | None = None
    scaling: Scaling | None = None
    noise: Noise | None = None


class SavedResponse(BaseModel):
    """What is needed of a saved response. One that `--json` printed has only the first two."""

    dialect: DialectName
    results: list[SavedResult]
    operators: dict[str, Any] | None = None
    constants: dict[str, float] | None = None
    first_index: int | None = None
    loss: Loss | None = None

    @property
    def reading(self) -> dict[str, Any]:
        """Returns the options that say what its trees mean."""
        return self.model_dump(include=_OF_THE_REQUEST - {"loss"}, exclude_none=True)

    def model_of(self, number: int, request: EvaluateRequest) -> Model:
        """Returns the model of one result, on the rows of a request that has the same trees."""
        result, notation, table = self.results[number], request.notation(), request.tables
        tree = notation.read(request.trees[number])
        rows = {"rows": len(table["validation"]), "holdout_rows": 0, "target": request._target}
        own = {"dialect": request.dialect, "loss": self.loss, "digits": None, "refines": False}
        setup = filled_by_name(Setup, Options(), **rows, **own)
        model = Model(setup, notation, Wrapping(), table, result.tree, result.uncertainty)
        model.find_trees, model.missing_rows = lambda: Trees(tree, tree), request._missing_rows
        model.wild_rows = result.noise.wild_rows if result.noise else ()
        model.scalings = [dict(result.scaling)] * 2 if result.scaling else ()
        return model


def saved_fields(request: JudgedRequest, response: Any) -> dict[str, Any]:
    """Returns a response with what its trees' names mean. A tree that failed stays as it came."""
    fields = json.loads(response.model_dump_json())
    for result, source in zip(fields["results"], request.sources, strict=False):
        result["tree"] = source if result["error"] else result["tree"]
    return fields | request.model_dump(mode="json", include=_OF_THE_REQUEST, exclude_none=True)


def read_response(source: Source, encoding: str | None) -> SavedResponse | None:
    """Returns a saved response, or None for any other file of models."""
    try:
        return SavedResponse.model_validate(json.loads(source.text(encoding, MODEL_FORMATS)))
    except (ValueError, RecursionError):
        return None


def predicted(
    request: EvaluateRequest,
    results: Sequence[EvaluateResult],
    saved: SavedResponse | None,
    interval: float | None,
) -> list[dict[str, Any]]:
    """Returns the results' fields, with a saved model's scaling, probabilities and band."""
    dumps = [result.model_dump() for result in results]
    for number, dump in enumerate(dumps):
        if not (saved and (model := saved.model_of(number, request)).is_formula):
            continue
        tree, table = model.trees.after, model.tables["validation"]
        columns: Any = [model.as_targets(model.outputs(tree, table))]
        if interval is not None:
            columns = band_of(model.scope, tree, table, model.uncertainty, interval)
        dump |= zip(_COLUMNS, finite_lists(np.array(columns)), strict=False)
    return dumps


def predicted_columns(dumps: list[dict[str, Any]]) -> dict[str, list[Any]]:
    """Returns the predictions and any bounds by their headings, which number several models."""
    return {
        f"{title} {number}" if len(dumps) > 1 else title: dump[field]
        for number, dump in enumerate(dumps, 1)
        for field, title in _COLUMNS.items()
        if field in dump
    }

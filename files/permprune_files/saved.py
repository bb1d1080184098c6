"""A whole response of `fit` or `refine`, as `--json` prints it."""

import json

from pydantic import BaseModel, ValidationError

from permprune._internal import DialectName, Uncertainty
from permprune_files.sources import Source


class SavedResult(BaseModel):
    uncertainty: Uncertainty | None = None


class SavedResponse(BaseModel):
    """Only what the file says beyond its models."""

    dialect: DialectName
    results: list[SavedResult]


def read_response(source: Source, encoding: str | None) -> SavedResponse | None:
    """None for any other file of models."""
    try:
        return SavedResponse.model_validate(json.loads(source.text(encoding)))
    except (ValueError, ValidationError, RecursionError):
        return None

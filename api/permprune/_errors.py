"""The one family of errors. A fault in a single tree is not among them: it is in its result."""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any, TypeVar

from pydantic import BaseModel, Field, ValidationError

_MOST_FAULTS = 20
_LONGEST_NAME = 80
_Checked = TypeVar("_Checked", bound=BaseModel)


class PermpruneError(Exception):
    """Base of every error that permprune raises."""


class RequestError(PermpruneError, ValueError):
    """The request as a whole is wrong, or over a limit. The message names the field or limit."""


class ModelError(PermpruneError, ValueError):
    """`prune_model` cannot take this model, or does not reproduce its predictions."""


class UnsupportedModelError(ModelError, TypeError):
    """The model is of no supported type. The message lists those."""


class BackendError(PermpruneError):
    """The back end that was asked for cannot run here."""


class ServiceError(PermpruneError):
    """The service could not be reached, or could not do the work. `status` is its HTTP status."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


def optional_field(description: str) -> Any:
    """Returns a field that the JSON leaves out unless it has a value."""
    return Field(None, description=description, exclude_if=lambda value: value is None)


class Fault(BaseModel):
    loc: list[str | int] = Field(description="The path to the field.")
    msg: str
    type: str
    limit: str | None = optional_field("The limit that was passed, as `/info` names it.")
    allowed: int | None = optional_field("That limit's value.")
    found: int | None = optional_field("What the request has, or has at least.")


class Refusal(BaseModel):
    detail: list[Fault] = Field(min_length=1)

    @classmethod
    def of(cls, errors: Iterable[Mapping[str, Any]]) -> "Refusal":
        """Returns pydantic's errors without the input that they echo, which may be huge."""
        faults = []
        for error in islice(errors, _MOST_FAULTS):
            loc = [part if isinstance(part, int) else part[:_LONGEST_NAME] for part in error["loc"]]
            message = str(error["msg"]).removeprefix("Value error, ")
            faults.append(Fault(loc=loc, msg=message, type=error["type"]))
        return cls(detail=faults)

    def renumbered(self, first: int) -> "Refusal":
        """Numbers the trees as in the whole batch, for a part of it that starts at `first`."""
        for fault in self.detail:
            match fault.loc:
                case ["body", "trees" | "expected", int(number), *_]:
                    fault.loc[2] = first + number
        return self

    def as_error(self, status: int = 422) -> PermpruneError:
        if status not in (413, 422):
            return ServiceError(f"The service answered {status}: {self.detail[0].msg}", status)
        lines = []
        for fault in self.detail:
            path = fault.loc[1:] if fault.loc[:1] == ["body"] else fault.loc
            lines.append(f"{'.'.join(map(str, path)) or 'request'}: {fault.msg}")
        return RequestError("\n".join(lines))


def checked(model: type[_Checked], fields: Mapping[str, Any]) -> _Checked:
    """Validates the fields, and raises a `RequestError` that names each one at fault."""
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise Refusal.of(error.errors(include_input=False)).as_error() from None

"""The one family of errors. A fault in a single tree is not among them: it is in its result."""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

from pydantic import BaseModel, Field

_MOST_FAULTS = 20
_LONGEST_NAME = 80


class PermpruneError(Exception):
    """Base of every error that permprune raises."""


class RequestError(PermpruneError, ValueError):
    """The request as a whole is wrong. The message names the field."""


class ModelError(PermpruneError, ValueError):
    """`prune_model` cannot take this model, or does not reproduce its predictions."""


class UnsupportedModelError(ModelError, TypeError):
    """The message lists the supported types."""


class BackendError(PermpruneError):
    """The back end that was asked for cannot run here."""


class ServiceError(PermpruneError):
    """The service could not be reached, or did not answer as permprune does."""


class Fault(BaseModel):
    loc: list[str | int] = Field(description="The path to the field.")
    msg: str
    type: str


class Refusal(BaseModel):
    detail: list[Fault]

    @classmethod
    def of(cls, errors: Iterable[Mapping[str, Any]]) -> "Refusal":
        """From pydantic's errors, less the input that they echo, which may be huge."""
        return cls(
            detail=[
                Fault(
                    loc=[_printable(part) for part in error["loc"]],
                    msg=str(error["msg"]).removeprefix("Value error, "),
                    type=error["type"],
                )
                for error in islice(errors, _MOST_FAULTS)
            ]
        )

    def as_error(self) -> RequestError:
        lines = []
        for fault in self.detail:
            path = fault.loc[1:] if fault.loc[:1] == ["body"] else fault.loc
            lines.append(f"{'.'.join(map(str, path)) or 'request'}: {fault.msg}")
        return RequestError("\n".join(lines))


def _printable(part: str | int) -> str | int:
    return part if isinstance(part, int) else part[:_LONGEST_NAME]

"""What `/info` says about this release and the back end in use."""

from pydantic import BaseModel, Field

from permprune._backends import Choice
from permprune._version import __version__
from permprune_core.text.dialects import DIALECTS
from permprune_core.trees.operators import FUNCTIONS


class OperatorInfo(BaseModel):
    arity: int
    variadic: bool = Field(description="Whether it takes more operands than `arity`.")
    meaning: str


class Info(BaseModel):
    version: str
    backend: str
    device: str
    backend_reason: str
    dialects: list[str]
    operators: dict[str, OperatorInfo]
    limits: dict[str, int]


def describe(choice: Choice, limits: dict[str, int]) -> Info:
    return Info(
        version=__version__,
        backend=choice.backend.name,
        device=choice.backend.device,
        backend_reason=choice.reason,
        dialects=list(DIALECTS),
        operators={
            name: OperatorInfo(arity=op.arity, variadic=op.variadic, meaning=op.meaning)
            for name, op in FUNCTIONS.items()
        },
        limits=limits,
    )

"""The job's settings: those of Rockett's Table 1, and a preset for users' own tables."""

from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from permprune import RequestError
from permprune._internal import MOST_FIT_STEPS, Strict, checked
from permprune_core.trees.options import Options, Rule

OperatorName = Literal[
    "add", "sub", "mul", "div", "aq", "pow", "min", "max", "neg", "inv", "abs", "square", "cube",
    "sqrt", "exp", "log", "sin", "cos", "tanh",
]  # fmt: skip
ROCKETT_OPERATORS: tuple[OperatorName, ...] = ("add", "sub", "mul", "aq", "neg")

_LEAST_SCALED = 5  # nodes: offset + factor * x

PresetName = Literal["rockett", "table"]
PRESETS: dict[PresetName, dict[str, Any]] = {
    "rockett": {},
    "table": {
        "operators": "add sub mul div square sqrt exp log sin cos".split(),
        "population": 400,
        "elitism": 0.3,
        "evaluations": 14_000,
        "node_limit": 48,
        "internal_share": 0.7,
        "mutation_depth": 3,
        "standardise": True,
        "linear_scaling": True,
        "fit_steps": 2,
        "refine": True,
    },
}


class GPSettings(Strict):
    preset: PresetName = "rockett"
    operators: tuple[OperatorName, ...] = Field(default=ROCKETT_OPERATORS, min_length=1)
    population: int = Field(default=100, ge=2, le=100_000)
    elitism: float = Field(default=0.1, ge=0, lt=1)
    evaluations: int = Field(default=20_000, ge=1)
    node_limit: int = Field(default=128, ge=1, le=100_000)
    internal_share: float = Field(default=0.9, ge=0, le=1)
    mutation_depth: int = Field(default=4, ge=1, le=20)
    prune_every: int | None = Field(default=None, ge=1)
    standardise: bool = False
    linear_scaling: bool = False
    fit_steps: int = Field(default=0, ge=0, le=MOST_FIT_STEPS)
    refine: bool = False
    loss: Literal["squared", "relative"] = "squared"
    rule: Rule = Options.rule
    seed: int = Field(default=0, ge=0, lt=2**64)

    @field_validator("operators", mode="before")
    @classmethod
    def _split(cls, operators: Any) -> Any:
        """Also as one string, with commas or spaces between the names."""
        return operators.replace(",", " ").split() if isinstance(operators, str) else operators

    @model_validator(mode="after")
    def _check_room(self) -> Self:
        if self.linear_scaling and self.node_limit < _LEAST_SCALED:
            raise ValueError(f"linear scaling needs a node_limit of {_LEAST_SCALED} or more")
        if self.loss == "relative" and "exp" not in self.operators:
            raise ValueError("the relative loss needs `exp` among the operators")
        return self

    @classmethod
    def of(cls, preset: PresetName = "rockett", **settings: Any) -> "GPSettings":
        """A setting that is None is left to the preset."""
        if preset not in PRESETS:
            raise RequestError(f"preset: expected one of {', '.join(PRESETS)}")
        given = {name: value for name, value in settings.items() if value is not None}
        if (rule := given.get("rule", Options.rule)) != Options.rule:
            if given.get("refine"):
                raise RequestError(f"refine: has only the default rule, and not {rule!r}")
            given["refine"] = False
        if given.get("node_limit") in range(_LEAST_SCALED):
            given.setdefault("linear_scaling", False)
        return checked(cls, PRESETS[preset] | given | {"preset": preset})

"""The job's settings: those of Rockett's Table 1, and a preset for users' own tables."""

from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from permprune import RequestError
from permprune._requests import MOST_FIT_STEPS
from permprune_core.trees.options import Options, Rule
from permprune_jobs._inputs import JobSettings, Seed

OperatorName = Literal[
    "add", "sub", "mul", "div", "aq", "pow", "min", "max", "neg", "inv", "abs", "square", "cube",
    "sqrt", "exp", "log", "sin", "cos", "tanh",
]  # fmt: skip
ROCKETT_OPERATORS: tuple[OperatorName, ...] = ("add", "sub", "mul", "aq", "neg")

_LEAST_SCALED = 5  # nodes: offset + factor * x

PresetName = Literal["rockett", "table"]
PRESETS: dict[str, dict[str, Any]] = {
    "rockett": {},
    "table": {
        "preset": "table",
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


class GPSettings(JobSettings):
    """The defaults are those of the preset `rockett`."""

    presets = PRESETS

    preset: PresetName = Field(default="rockett", description="The other settings override it.")
    operators: tuple[OperatorName, ...] = Field(
        default=ROCKETT_OPERATORS, min_length=1, description="Their names, with commas."
    )
    population: int = Field(default=100, ge=2, le=100_000, description="Trees in a generation.")
    elitism: float = Field(default=0.1, ge=0, lt=1, description="The share that survives.")
    evaluations: int = Field(default=20_000, ge=1, description="Trees to score.")
    node_limit: int = Field(default=128, ge=1, le=100_000, description="The largest tree.")
    internal_share: float = Field(
        default=0.9, ge=0, le=1, description="The share of crossover points that are not leaves."
    )
    mutation_depth: int = Field(default=4, ge=1, le=20, description="The depth of a new subtree.")
    prune_every: int | None = Field(
        default=None, ge=1, description="Prune the population every so many generations."
    )
    standardise: bool = Field(
        default=False, description="Evolve on rescaled data. The formula keeps your units."
    )
    linear_scaling: bool = Field(
        default=False, description="Fit an offset and a factor to each tree."
    )
    fit_steps: int = Field(
        default=0, ge=0, le=MOST_FIT_STEPS, description="Steps to fit each tree's constants."
    )
    refine: bool = Field(default=False, description="Refine the best tree, or only prune it.")
    loss: Literal["squared", "relative"] = Field(
        default="squared", description="relative suits many decades."
    )
    rule: Rule = Field(
        default=Options.rule,
        description="When an edit is accepted. Another one turns refining off.",
    )
    seed: Seed = 0

    @field_validator("operators", mode="before")
    @classmethod
    def _split(cls, operators: Any) -> Any:
        """Takes one string too, with commas or spaces between the names."""
        return operators.replace(",", " ").split() if isinstance(operators, str) else operators

    @model_validator(mode="after")
    def _check_room(self) -> Self:
        if self.linear_scaling and self.node_limit < _LEAST_SCALED:
            raise ValueError(f"linear scaling needs a node_limit of {_LEAST_SCALED} or more")
        if self.loss == "relative" and "exp" not in self.operators:
            raise ValueError("the relative loss needs `exp` among the operators")
        return self

    @classmethod
    def from_preset(cls, preset: str, **settings: Any) -> Self:
        """Returns a preset's settings, without whatever the given ones rule out."""
        if (rule := settings.get("rule")) not in (None, Options.rule):
            if settings.get("refine"):
                raise RequestError(f"refine: has only the default rule, and not {rule!r}")
            settings["refine"] = False
        if settings.get("node_limit") in range(_LEAST_SCALED):
            settings["linear_scaling"] = settings.get("linear_scaling") or False
        return super().from_preset(preset, **settings)

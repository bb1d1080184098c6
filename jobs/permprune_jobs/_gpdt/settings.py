"""The job's settings, and the paper's as a preset."""

from typing import Any, Literal

from pydantic import Field

from permprune import RequestError
from permprune._internal import Strict, checked
from permprune_core.trees.options import Options, Rule
from permprune_jobs._gpdt.fitness import FitnessName

PresetName = Literal["default", "paper"]
PRESETS: dict[PresetName, dict[str, Any]] = {
    "default": {},
    "paper": {
        "fitness": "product",
        "data_weight": 1,
        "population": 50,
        "evaluations": 5000,  # 100 generations' worth
        "patience": 0,
        "crossover": 0.8,
        "mutation": 0.2,
        "duplicates": True,
        "merge": False,
    },
}


class GPDTSettings(Strict):
    fitness: FitnessName = "entropy"
    data_weight: float | None = Field(default=None, gt=0, le=1e6)
    population: int = Field(default=200, ge=2, le=100_000)
    batch: int = Field(default=50, ge=1, le=100_000)
    evaluations: int = Field(default=60_000, ge=1)
    patience: int = Field(default=10_000, ge=0)
    crossover: float = Field(default=0.8, ge=0, le=1)
    mutation: float = Field(default=1, ge=0, le=1)
    x: float = Field(default=1, ge=0)
    duplicates: bool = False
    node_limit: int = Field(default=500, ge=1, le=100_000)
    validation_share: float | None = Field(default=None, ge=0, lt=1)
    merge: bool = True
    rule: Rule = Options.rule
    seed: int = Field(default=0, ge=0, lt=2**64)

    @classmethod
    def of(cls, preset: PresetName = "default", **settings: Any) -> "GPDTSettings":
        """A setting that is None is left to the preset."""
        if preset not in PRESETS:
            raise RequestError(f"preset: expected one of {', '.join(PRESETS)}")
        given = {name: value for name, value in settings.items() if value is not None}
        return checked(cls, PRESETS[preset] | given)

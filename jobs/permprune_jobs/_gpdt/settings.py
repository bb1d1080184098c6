"""The job's settings, and the paper's as a preset."""

from typing import Any, Literal

from pydantic import Field

from permprune_core.trees.options import Options, Rule
from permprune_jobs._gpdt.fitness import FitnessName
from permprune_jobs._inputs import JobSettings, Seed

PresetName = Literal["default", "paper"]
PRESETS: dict[str, dict[str, Any]] = {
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


class GPDTSettings(JobSettings):
    presets = PRESETS

    fitness: FitnessName = Field(default="entropy", description="The cost of the data.")
    data_weight: float | None = Field(
        default=None, gt=0, le=1e6, description="Of that cost. Chosen by the search if not given."
    )
    population: int = Field(default=200, ge=2, le=100_000, description="Trees alive at once.")
    batch: int = Field(default=50, ge=1, le=100_000, description="Offspring scored in one call.")
    evaluations: int = Field(default=60_000, ge=1, description="The most trees to score.")
    patience: int = Field(
        default=10_000, ge=0, description="Stop after so many without gain. 0: never."
    )
    crossover: float = Field(default=0.8, ge=0, le=1, description="Its probability.")
    mutation: float = Field(default=1, ge=0, le=1, description="Its probability.")
    x: float = Field(default=1, ge=0, description="Nodes that a mutation hits, on average.")
    duplicates: bool = Field(default=False, description="Let a tree be bred twice.")
    node_limit: int = Field(default=500, ge=1, le=100_000, description="The largest tree.")
    validation_share: float | None = Field(
        default=None, ge=0, lt=1, description="Kept for pruning. 0.2 from 1,000 rows, else 0."
    )
    merge: bool = Field(default=True, description="Join neighbouring intervals of one class.")
    rule: Rule = Field(default=Options.rule, description="When an edit is accepted.")
    seed: Seed = 0

"""One repetition of Rockett's experiment: evolve a tree, and prune it by every rule."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, get_args

from permprune import PruneResult
from permprune_core.text.dialects.packed import NEXT_CONSTANT
from permprune_core.trees.options import Options, Rule
from permprune_core.trees.table import Table
from permprune_jobs._gp.evolution import evolve
from permprune_jobs._gp.problems import FunctionName, sample_function
from permprune_jobs._gp.settings import ROCKETT_OPERATORS, GPSettings
from permprune_jobs._gp.trees import Alphabet, Expression
from permprune_jobs._service import Service, without_errors
from permprune_jobs._studies.runner import Run, seed_of

RULES: tuple[Rule, ...] = get_args(Rule)
_ALPHABET = Alphabet(ROCKETT_OPERATORS, 1)


@dataclass(frozen=True)
class Repetition:
    function: FunctionName
    node_limit: int
    training_rows: int
    number: int
    evaluations: int
    study_seed: int

    @property
    def key(self) -> str:
        return f"{self.function}/{self.node_limit}/{self.training_rows}/{self.number}"

    def run(self, service: Service) -> Run:
        seed = seed_of(self.study_seed, self.key)
        training, validation, test = sample_function(self.function, seed, self.training_rows)
        rows = Table(*training)
        settings = GPSettings(node_limit=self.node_limit, evaluations=self.evaluations, seed=seed)
        start = time.perf_counter()
        best = evolve(service, rows, settings)
        seconds = time.perf_counter() - start

        def test_loss(tree: Any) -> float | None:
            return without_errors(service.evaluate(tree, *test, **_ALPHABET.reading))[0].loss

        def pruned(rule: Rule, explain: bool = False) -> PruneResult:
            options = {"rule": rule, "seed": seed, "explain": explain, **_ALPHABET.reading}
            return without_errors(service.prune(best.packed(), *validation, **options))[0]

        outcomes = {}
        for rule in RULES:
            start = time.perf_counter()
            result = pruned(rule)
            outcomes[rule] = {
                "seconds": time.perf_counter() - start,
                "nodes": result.nodes_after,
                "test_loss": test_loss(result.tree),
            }
        return {
            "function": self.function,
            "node_limit": self.node_limit,
            "training_rows": self.training_rows,
            "repetition": self.number,
            "tree": best.packed(),
            "nodes": len(best.codes),
            "test_loss": test_loss(best.packed()),
            "seconds": seconds,
            "rules": outcomes,
            **_events(best, pruned("rockett", explain=True)),
        }


def _events(tree: Expression, result: PruneResult) -> dict[str, list[Any]]:
    """The report counts every accepted proposal, also one inside another."""
    accepted, retained = [], []
    for proposal in result.proposals or ():
        codes = _ALPHABET.subtree(tree, proposal.node).codes
        if proposal.decision in ("applied", "overlapped"):
            event = {"size": len(codes), "form": form_of(codes), "p": proposal.p}
            accepted.append(event | {"applied": proposal.decision == "applied"})
        elif proposal.p is not None and proposal.p <= Options.alpha:
            retained.append(len(codes))
    return {"accepted": accepted, "retained": retained}


def form_of(codes: list[int]) -> str | None:
    """The kinds of 3-node subtree in the report's Tables 3 to 12."""
    if len(codes) != 3:
        return None
    if _ALPHABET.arity[codes[0]] == 1:
        return "unary"
    if codes[1] == codes[2] == NEXT_CONSTANT:
        return "constants"
    is_zero = _ALPHABET.names[codes[0]] == "sub" and codes[1] == codes[2]
    return "x - x" if is_zero else "other binary"


def repetitions(
    functions: Sequence[FunctionName],
    node_limits: Sequence[int],
    training_sizes: Sequence[int],
    count: int,
    evaluations: int,
    seed: int,
) -> Iterator[Repetition]:
    """Every cell's first repetition comes first, so that a study cut short is still balanced."""
    cells = list(product(functions, node_limits, training_sizes))
    return (
        Repetition(*cell, number, evaluations, seed) for number in range(count) for cell in cells
    )

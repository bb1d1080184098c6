"""One repetition of Rockett's experiment: evolve a tree, and prune it by every rule."""

import time
from collections.abc import Iterable
from functools import partial
from itertools import product
from typing import Any, get_args

from permprune import PruneResult
from permprune_core.text.dialects.packed import NEXT_CONSTANT
from permprune_core.trees.options import Options, Rule
from permprune_core.trees.table import Table
from permprune_jobs._gp.evolution import evolve
from permprune_jobs._gp.problems import FunctionName, sample_function
from permprune_jobs._gp.settings import ROCKETT_OPERATORS, GPSettings
from permprune_jobs._gp.trees import Alphabet, PackedTree
from permprune_jobs._service import Service, without_errors
from permprune_jobs._studies.runner import Experiment, Run, seed_of

RULES: tuple[Rule, ...] = get_args(Rule)
_ALPHABET = Alphabet(ROCKETT_OPERATORS, 1)


def repetitions(
    cells: Iterable[tuple[FunctionName, int, int]], count: int, evaluations: int, seed: int
) -> dict[str, Experiment]:
    """Lists every cell's first repetition first, so that a study cut short is still balanced."""
    found: dict[str, Experiment] = {}
    for number, (function, limit, rows) in product(range(count), cells):
        key = f"{function}/{limit}/{rows}/{number}"
        settings = GPSettings(node_limit=limit, evaluations=evaluations, seed=seed_of(seed, key))
        found[key] = partial(_repeat, function, rows, number, settings)
    return found


def _repeat(
    function: FunctionName, training_rows: int, number: int, settings: GPSettings, service: Service
) -> Run:
    training, validation, test = sample_function(function, settings.seed, training_rows)
    start = time.perf_counter()
    best = evolve(service, Table(*training), settings)
    seconds = time.perf_counter() - start

    def test_loss(tree: Any) -> float | None:
        return without_errors(service.evaluate(tree, *test, **_ALPHABET.reading))[0].loss

    def pruned(rule: Rule, explain: bool = False) -> PruneResult:
        options = {"rule": rule, "seed": settings.seed, "explain": explain, **_ALPHABET.reading}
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
        "function": function,
        "node_limit": settings.node_limit,
        "training_rows": training_rows,
        "repetition": number,
        "tree": best.packed(),
        "nodes": len(best.codes),
        "test_loss": test_loss(best.packed()),
        "seconds": seconds,
        "rules": outcomes,
        **_events(best, pruned("rockett", explain=True)),
    }


def _events(tree: PackedTree, result: PruneResult) -> dict[str, list[Any]]:
    """Lists the pruned and retained subtrees. As in the report, one inside another counts too."""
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
    """Returns a 3-node subtree's kind, as in the report's Tables 3 to 12."""
    if len(codes) != 3:
        return None
    if _ALPHABET.arity[codes[0]] == 1:
        return "unary"
    if codes[1] == codes[2] == NEXT_CONSTANT:
        return "constants"
    is_zero = _ALPHABET.names[codes[0]] == "sub" and codes[1] == codes[2]
    return "x - x" if is_zero else "other binary"

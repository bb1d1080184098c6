"""What the clients of a GP loop cost, each as a ratio of two times from one run."""

import operator
import os
import random
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.client import HTTPConnection
from typing import Any

import numpy as np
import pandas as pd
from deap import creator, gp

import permprune
from benchmarks.deap_recipe import primitives
from benchmarks.printing import print_header, print_row
from benchmarks.servers import SERVE, service
from benchmarks.timing import seconds
from benchmarks.workloads import cubic_rows, different_trees
from permprune._client import body_of
from permprune._requests import PruneRequest
from permprune_jobs import run_gpdt

_CLIENTS, _SECONDS = 8, 8.0
_RNG = np.random.default_rng(0)
X = _RNG.uniform(-2, 2, (200, 3))
Y = X[:, 0] * X[:, 1] + 1 / (1 + X[:, 2] ** 4) + _RNG.normal(0, 0.05, len(X))


def _compare(
    title: str, ours: Callable[[], object], other: Callable[[], object], runs: int = 5
) -> None:
    """Prints the times that this process, and no service, spends on each."""
    first, second = (seconds(each, runs, time.process_time) for each in (ours, other))
    print_row(title, f"{1000 * first:.0f} ms", f"{1000 * second:.0f} ms", f"{first / second:.2f}")


def _through_a_service() -> None:
    random.seed(0)
    pset = primitives(X.shape[1])
    trees = [creator.RecipeIndividual(gp.genHalfAndHalf(pset, 3, 6)) for _ in range(200)]
    fitting: dict[str, Any] = {"linear_scaling": True, "fit_steps": 3, "remove_dead_code": True}
    calls: dict[str, Any] = {
        "prune_model": partial(permprune.prune_model, trees, X, Y, pset=pset),
        "evaluate_model": partial(permprune.evaluate_model, trees, X, Y, pset=pset, **fitting),
    }
    with service() as server, permprune.Client(server.url) as client:
        for name, call in calls.items():
            _compare(
                f"`{name}`: the client, and the local call", partial(call, service=client), call
            )


def _text_in_gpdt() -> None:
    frame = pd.DataFrame(_RNG.uniform(0, 1, (3000, 4)), columns=list("abcd"))
    is_yes = _RNG.random(len(frame)) < 0.5
    y = ((frame.a > 0.4) & is_yes) ^ (_RNG.random(len(frame)) < 0.1)
    words, numbers = (
        frame.assign(flag=each) for each in (np.where(is_yes, "yes", "no"), 1 * is_yes)
    )
    _compare(
        "`gpdt`: a column of text, and of 0 and 1",
        partial(run_gpdt, (words, y)),
        partial(run_gpdt, (numbers, y)),
        3,
    )


def bump(a: Any) -> Any:
    return 1 / (1 + a**4)


def _own_primitives() -> None:
    pset = gp.PrimitiveSet("main", X.shape[1])
    for function, arity in {operator.add: 2, operator.mul: 2, bump: 1}.items():
        pset.addPrimitive(function, arity)
    text = "add(add(mul(ARG0, ARG1), mul(0.9, bump(ARG2))), "
    text += "mul(bump(add(ARG2, 0.1)), bump(mul(0.2, add(ARG0, 7.0)))))"
    refine = partial(
        permprune.refine_model, gp.PrimitiveTree.from_string(text, pset), X, Y, pset=pset
    )
    as_a_formula = partial(refine, operators={"bump(a)": "1 / (1 + a^4)"})
    _compare("`refine_model`: a Python primitive, and its formula", refine, as_a_formula, 2)


def answers_a_second(cores: set[int]) -> float:
    """Returns the pace of a service on those cores, for clients that send a ready-made body."""
    rows, trees = cubic_rows(50), different_trees(20)
    request = PruneRequest.from_arguments(trees, rows.X, rows.y, "infix", {"columns": ["x"]})
    body, pinned = body_of(request, range(len(trees))), ",".join(map(str, cores))
    with service(["env", "-u", "OMP_NUM_THREADS", "taskset", "-c", pinned, *SERVE]) as server:

        def answers(duration: float) -> int:
            connection, count = HTTPConnection("127.0.0.1", server.http.base_url.port), 0
            end = time.perf_counter() + duration
            while time.perf_counter() < end:
                connection.request("POST", "/prune", body, {"Content-Type": "application/json"})
                assert (reply := connection.getresponse()).read() and reply.status == 200
                count += 1
            return count

        with ThreadPoolExecutor(_CLIENTS) as clients:
            list(clients.map(answers, [_SECONDS / 2] * _CLIENTS))  # further workers start meanwhile
            return sum(clients.map(answers, [_SECONDS] * _CLIENTS)) / _SECONDS


def report() -> None:
    warnings.simplefilter("ignore")
    print_header("Work", "The first", "The second", "Ratio")
    _through_a_service()
    _text_in_gpdt()
    _own_primitives()
    cores = sorted(os.sched_getaffinity(0))
    two, one = (answers_a_second(set(cores[:count])) for count in (2, 1))
    print_row(
        "Answers a second: on two cores, and on one", f"{two:.0f}", f"{one:.0f}", f"{two / one:.2f}"
    )

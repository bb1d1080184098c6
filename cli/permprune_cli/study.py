"""`permprune study`: the papers' experiments."""

import json
from collections.abc import Callable
from enum import StrEnum
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from permprune import PermpruneError
from permprune_cli import display
from permprune_cli.flags import Backend, Seed, Url, reported_errors
from permprune_jobs._gp.problems import FUNCTIONS
from permprune_jobs._service import Address

study = typer.Typer(no_args_is_help=True, help="Repeat a paper's experiments. Run again to resume.")

_NEEDED = ("distributed", "matplotlib", "scipy", "sklearn")
_HOW_TO_RESUME = "The finished runs are saved. Run the same command to go on."
_NODE_LIMITS, _TRAINING_SIZES = [16, 32, 64, 128, 256], [20, 100]
_DATA_SETS = ["iris", "multiplexer", "wine", "breast_cancer"]
_Function = StrEnum("_Function", list(FUNCTIONS))  # type: ignore[misc]
_DataSet = StrEnum("_DataSet", _DATA_SETS)  # type: ignore[misc]

Out = Annotated[Path, Option(help="The folder for the runs, the summary and the plots.")]
Scheduler = Annotated[str | None, Option(help="A Dask scheduler. A local cluster by default.")]
Workers = Annotated[
    int | None, Option(help="Of the local cluster. One per core by default.", min=1)
]
Json = Annotated[bool, Option("--json", help="Print only JSON: the files written.")]


@study.command()
def rockett(
    out: Out,
    repetitions: Annotated[int, Option(help="Of each cell. The report has 1,000.", min=1)] = 10,
    function: Annotated[list[_Function] | None, Option(help="All by default. May repeat.")] = None,
    node_limit: Annotated[list[int], Option(help="May repeat.", min=1, max=100_000)] = _NODE_LIMITS,
    training_rows: Annotated[
        list[int], Option(help="May repeat.", min=1, max=10**6)
    ] = _TRAINING_SIZES,
    evaluations: Annotated[int, Option(help="In each run.", min=1)] = 20_000,
    seed: Seed = 0,
    scheduler: Scheduler = None,
    workers: Workers = None,
    as_json: Json = False,
    url: Url = None,
    backend: Backend = "auto",
) -> None:
    """Rockett (2018): evolve formulas, and prune each by every rule."""
    cells = list(map(str, function or FUNCTIONS)), node_limit, training_rows
    run = _runner(out, Address(url, backend), scheduler, workers, as_json)
    run("rockett", *cells, repetitions, evaluations, seed)


@study.command()
def gpdt(
    out: Out,
    splits: Annotated[int, Option(help="Of each data set.", min=1)] = 30,
    data: Annotated[list[_DataSet] | None, Option(help="All by default. May repeat.")] = None,
    evaluations: Annotated[int | None, Option(help="Cut every run short.", min=1)] = None,
    seed: Seed = 0,
    scheduler: Scheduler = None,
    workers: Workers = None,
    as_json: Json = False,
    url: Url = None,
    backend: Backend = "auto",
) -> None:
    """Nikolaev and Slavov: evolved decision trees beside C4.5 and CART."""
    run = _runner(out, Address(url, backend), scheduler, workers, as_json)
    run("gpdt", list(map(str, data or _DATA_SETS)), splits, evaluations, seed)


@study.command()
def fdc(
    out: Out,
    trials: Annotated[int, Option(help="Walks for each target and start.", min=1)] = 10,
    steps: Annotated[int, Option(help="In each walk.", min=1)] = 1500,
    seed: Seed = 0,
    scheduler: Scheduler = None,
    workers: Workers = None,
    as_json: Json = False,
    url: Url = None,
    backend: Backend = "auto",
) -> None:
    """Nikolaev and Slavov: the fitness-distance correlation of each fitness."""
    _runner(out, Address(url, backend), scheduler, workers, as_json)("fdc", trials, steps, seed)


def _runner(
    out: Path, address: Address, scheduler: str | None, workers: int | None, as_json: bool
) -> Callable[..., None]:
    def run(name: str, *arguments: Any) -> None:
        with reported_errors(_HOW_TO_RESUME), display.progress_bar("Runs") as bar:
            if not all(map(find_spec, _NEEDED)):
                raise PermpruneError("Studies need more packages: pip install 'permprune[studies]'")
            from permprune_jobs._studies.runner import Runner

            runner = Runner(out, address, scheduler, workers, bar, display.say)
            summary = import_module(f"permprune_jobs._studies.{name}").study(runner, *arguments)
        plots = list(map(str, sorted(out.glob("*.png"))))
        if as_json:
            typer.echo(json.dumps({"summary": str(summary), "plots": plots}))
        else:
            display.show("\n".join(["Written:", str(summary), *plots]))

    return run

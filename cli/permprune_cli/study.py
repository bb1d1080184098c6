"""`permprune study`: the papers' experiments."""

import json
from dataclasses import dataclass
from enum import StrEnum
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from permprune import PermpruneError
from permprune_cli import display
from permprune_cli.flags import AddressFlags, add_command
from permprune_jobs._gp.problems import FUNCTIONS

_NEEDED = ("distributed", "scipy", "sklearn")
_NODE_LIMITS, _TRAINING_SIZES = [16, 32, 64, 128, 256], [20, 100]
_DATA_SETS = ["iris", "multiplexer", "wine", "breast_cancer"]
_Function = StrEnum("_Function", list(FUNCTIONS))  # type: ignore[misc]
_DataSet = StrEnum("_DataSet", _DATA_SETS)  # type: ignore[misc]
_Seed = Annotated[int, Option(help="The same seed gives the same result.", min=0, max=2**64 - 1)]


@dataclass(frozen=True)
class _SharedFlags:
    out: Annotated[Path, Option(help="The folder for the runs, the summary and the plots.")]
    address: AddressFlags
    seed: _Seed = 0
    scheduler: Annotated[str | None, Option(help="Dask's. A local cluster by default.")] = None
    workers: Annotated[int | None, Option(help="Locally. One per core by default.", min=1)] = None
    as_json: Annotated[bool, Option("--json", help="Print only JSON: the files written.")] = False


def rockett(
    flags: _SharedFlags,
    repetitions: Annotated[int, Option(help="Of each cell. The report has 1,000.", min=1)] = 10,
    function: Annotated[list[_Function] | None, Option(help="All by default. May repeat.")] = None,
    node_limit: Annotated[list[int], Option(help="May repeat.", min=1, max=100_000)] = _NODE_LIMITS,
    training_rows: Annotated[
        list[int], Option(help="May repeat.", min=1, max=10**6)
    ] = _TRAINING_SIZES,
    evaluations: Annotated[int, Option(help="In each run.", min=1)] = 20_000,
) -> None:
    """Rockett (2018): evolve formulas, and prune each by every rule."""
    functions = list(map(str, function or FUNCTIONS))
    _run("rockett", flags, functions, node_limit, training_rows, repetitions, evaluations)


def gpdt(
    flags: _SharedFlags,
    splits: Annotated[int, Option(help="Of each data set.", min=1)] = 30,
    data: Annotated[list[_DataSet] | None, Option(help="All by default. May repeat.")] = None,
    evaluations: Annotated[int | None, Option(help="Cut every run short.", min=1)] = None,
) -> None:
    """Nikolaev and Slavov: evolved decision trees beside C4.5 and CART."""
    _run("gpdt", flags, list(map(str, data or _DATA_SETS)), splits, evaluations)


def fdc(
    flags: _SharedFlags,
    trials: Annotated[int, Option(help="Walks for each target and start.", min=1)] = 10,
    steps: Annotated[int, Option(help="In each walk.", min=1)] = 1500,
) -> None:
    """Nikolaev and Slavov: the fitness-distance correlation of each fitness."""
    _run("fdc", flags, trials, steps)


def _run(name: str, flags: _SharedFlags, *arguments: Any) -> None:
    """Runs the study of that name, whose module is imported only now, and lists its files."""
    if not all(map(find_spec, _NEEDED)):
        raise PermpruneError("Studies need more packages: pip install 'permprune[studies]'")
    from permprune_jobs._studies.runner import Runner

    module = import_module(f"permprune_jobs._studies.{name}")
    with display.progress_bar("Runs") as bar:
        runner = Runner(flags.out, flags.address, flags.scheduler, flags.workers, bar, display.say)
        summary = str(module.study(runner, *arguments, flags.seed))
    plots = list(map(str, sorted(flags.out.glob("*.png"))))
    if flags.as_json:
        typer.echo(json.dumps({"summary": summary, "plots": plots}))
    else:
        display.show("\n".join(["Written:", summary, *plots]))


study = typer.Typer(no_args_is_help=True, help="Repeat a paper's experiments. Run again to resume.")
for command in (rockett, gpdt, fdc):
    add_command(study, command, "The finished runs are saved. Run the same command to go on.")

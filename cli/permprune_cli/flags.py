"""What the commands share: flags, and how a failure ends."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from permprune import PermpruneError, RequestError
from permprune._internal import BackendName, checked
from permprune_cli.display import say
from permprune_files.sheet import Conventions

SOME_TREES_FAILED, NOTHING_DONE, INTERRUPTED = 1, 2, 130

Backend = Annotated[
    BackendName,
    typer.Option(
        envvar="PERMPRUNE_BACKEND",
        help="auto takes CUDA for a large job, if a device is usable. cpu is the compiled kernels, "
        "and numpy the plain, slower path.",
    ),
]
Url = Annotated[str | None, typer.Option(envvar="PERMPRUNE_URL", help="Call this service.")]


def in_panel(panel: str, text: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, **settings)


Target = Annotated[
    str | None, in_panel("Data", "The column to predict: a formula's left side, or the last.")
]
Weight = Annotated[str | None, in_panel("Data", "A column of row weights.")]
Sigma = Annotated[str | None, in_panel("Data", "A column of the target's standard errors.")]
Group = Annotated[str | None, in_panel("Data", "A column that labels rows which belong together.")]
Blocks = Annotated[int | None, in_panel("Data", "For a series: the rows in each group.", min=1)]
Ignore = Annotated[list[str] | None, in_panel("Data", "A column to leave out. May repeat.")]
Delimiter = Annotated[str | None, in_panel("Data", "One character, `tab` or `space`.")]
Decimal = Annotated[Literal[".", ","] | None, in_panel("Data", "The decimal mark.")]
Encoding = Annotated[str | None, in_panel("Data", "Of every text file, such as cp1250.")]
Header = Annotated[
    bool | None,
    in_panel(
        "Data",
        "Whether the first row names the columns.",
        "--header/--no-header",
        show_default=False,
    ),
]
Worksheet = Annotated[
    str | None, in_panel("Data", "Of a workbook. The first by default.", "--sheet")
]
LinearScaling = Annotated[
    bool,
    in_panel("Method", "Judge each formula as offset + factor * tree.", "--linear-scaling"),
]
Report = Annotated[Path | None, in_panel("Results", "Save an HTML report.")]
Json = Annotated[bool, in_panel("Results", "Print only JSON.", "--json")]
Seed = Annotated[
    int, typer.Option(help="The same seed gives the same result.", min=0, max=2**64 - 1)
]


def conventions_of(
    delimiter: str | None,
    decimal: str | None,
    encoding: str | None,
    header: bool | None,
    worksheet: str | None,
) -> Conventions:
    fields = {"delimiter": delimiter, "decimal": decimal, "encoding": encoding, "header": header}
    try:
        return checked(Conventions, fields | {"sheet": worksheet})
    except RequestError as error:
        raise RequestError(f"--{error}") from None


@contextmanager
def reported_errors(if_interrupted: str = "") -> Iterator[None]:
    try:
        yield
    except (PermpruneError, OSError) as error:
        say(f"Error: {error}", "red")
        raise typer.Exit(NOTHING_DONE) from None
    except KeyboardInterrupt:
        say(f"Interrupted. {if_interrupted}".strip())
        raise typer.Exit(INTERRUPTED) from None

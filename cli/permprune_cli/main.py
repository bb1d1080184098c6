"""The commands."""

import io
import os
import sys
from typing import Annotated

import typer

from permprune import PermpruneError, __version__
from permprune_cli.fit import fit
from permprune_cli.flags import Backend, reported_errors
from permprune_cli.gp import gp
from permprune_cli.gpdt import gpdt
from permprune_cli.predict import predict
from permprune_cli.prune import prune
from permprune_cli.refine import refine
from permprune_cli.study import study

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (prune, refine, fit, gp, gpdt, predict):
    app.command()(command)
app.add_typer(study, name="study")


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Prune genetic programming trees, with a permutation test as the evidence for each edit."""
    if isinstance(
        sys.stdout, io.TextIOWrapper
    ):  # a name that the terminal cannot show is no failure
        sys.stdout.reconfigure(errors="backslashreplace")


@app.command()
def serve(
    host: Annotated[str | None, typer.Option(help="127.0.0.1 by default.")] = None,
    port: Annotated[int | None, typer.Option(help="8000 by default.", min=0, max=65535)] = None,
    backend: Backend = "auto",
) -> None:
    """Serve POST /prune and the other routes. Limits come from PERMPRUNE_* variables."""
    with reported_errors():
        if not hasattr(os, "fork"):
            raise PermpruneError(
                "The service runs on Linux and macOS. On Windows, use Docker or WSL for it. "
                "The other commands work here without a service."
            )
        from permprune_service import server
        from permprune_service.settings import Settings

        server.serve(Settings.read(host=host, port=port, backend=backend))

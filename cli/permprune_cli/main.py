"""The commands."""

import io
import os
import sys
from typing import Annotated

import typer

from permprune import PermpruneError, __version__
from permprune_cli.evolving import gp, gpdt
from permprune_cli.flags import Backend, add_command
from permprune_cli.predicting import predict
from permprune_cli.study import study
from permprune_cli.submitting import fit, prune, refine

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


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
    # A name that the terminal cannot show is no failure.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def serve(
    host: Annotated[str | None, typer.Option(help="127.0.0.1 by default.")] = None,
    port: Annotated[int | None, typer.Option(help="8000 by default.", min=0, max=65535)] = None,
    backend: Backend = "auto",
) -> None:
    """Serve POST /prune and the other routes. Limits come from PERMPRUNE_* variables."""
    if not hasattr(os, "fork"):
        raise PermpruneError(
            "The service runs on Linux and macOS. On Windows, use Docker or WSL for it. "
            "The other commands work here without a service."
        )
    from permprune_service import server
    from permprune_service.settings import Settings

    server.serve(Settings.read(host=host, port=port, backend=backend))


for command in (prune, refine, fit, gp, gpdt, predict, serve):
    add_command(app, command)
app.add_typer(study, name="study")

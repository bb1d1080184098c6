"""The commands."""

from typing import Annotated

import typer

from permprune import __version__
from permprune._backends import choose_backend
from permprune_cli.display import say
from permprune_cli.flags import Backend, reported_errors
from permprune_cli.prune import prune

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(prune)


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


@app.command()
def serve(
    host: Annotated[str, typer.Option(envvar="PERMPRUNE_HOST")] = "127.0.0.1",
    port: Annotated[int, typer.Option(envvar="PERMPRUNE_PORT", min=0, max=65535)] = 8000,
    backend: Backend = "auto",
) -> None:
    """Serve POST /prune and the other routes."""
    import uvicorn

    from permprune_service.app import create_app

    with reported_errors():
        choice = choose_backend(backend)
    say(str(choice))
    uvicorn.run(create_app(choice), host=host, port=port)

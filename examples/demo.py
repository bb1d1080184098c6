"""Prunes real gplearn and DEAP models, and refines real Operon ones, through a local server."""

import csv
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import Literal

import httpx

import permprune

HERE = Path(__file__).parent


@contextmanager
def local_server(*flags: str) -> Iterator[str]:
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-m", "permprune_cli", "serve", "--port", str(port), *flags]
    with TemporaryFile("w+") as log, subprocess.Popen(command, stderr=log) as server:
        try:
            deadline = time.monotonic() + 120
            while not _answers(url):
                if server.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise RuntimeError(f"The server did not start.\n{log.read()}")
                time.sleep(0.1)
            yield url
        finally:
            server.terminate()


def _answers(url: str) -> bool:
    try:
        return httpx.get(f"{url}/health", trust_env=False).is_success
    except httpx.TransportError:
        return False


def rows(name: str) -> tuple[list[list[float]], list[float]]:
    """The target is the last column."""
    with (HERE / name).open(newline="") as file:
        _, *lines = csv.reader(file)
    cells = [[float(cell) for cell in line] for line in lines]
    return [row[:-1] for row in cells], [row[-1] for row in cells]


def show_sizes(tree: str, result: permprune.PruneResult | permprune.RefineResult) -> None:
    print(f"\n  before ({result.nodes_before} nodes): {tree[:150]}{'...' * (len(tree) > 150)}")
    print(f"  after  ({result.nodes_after} nodes): {result.tree}")


def prune(client: permprune.Client, dialect: Literal["gplearn", "deap"]) -> None:
    print(f"\n{dialect} models of log(x + 1) + log(x^2 + 1), through POST /prune:")
    (X, y), holdout = rows("validation.csv"), rows("holdout.csv")
    trees = (HERE / f"{dialect}.txt").read_text().splitlines()
    results = client.prune(trees, X, y, dialect=dialect, columns=["x"], holdout=holdout)
    for tree, result in zip(trees, results, strict=True):
        assert result.holdout is not None, result.error
        show_sizes(tree, result)
        tested = sum(edit.p is not None for edit in result.edits)
        print(
            f"  {len(result.edits) - tested} identical and {tested} tested edits; loss on unseen "
            f"rows {result.holdout.loss_before:.3g} -> {result.holdout.loss_after:.3g}"
        )


def refine(client: permprune.Client) -> None:
    print("\nOperon models of Coulomb's law, 8.99 * q1 * q2 / r^2, through POST /refine:")
    (X, y), training = rows("coulomb/validation.csv"), rows("coulomb/training.csv")
    trees = (HERE / "coulomb/operon.txt").read_text().splitlines()
    results = client.refine(
        trees, X, y, dialect="operon", columns=["q1", "q2", "r"], training=training
    )
    for tree, result in zip(trees, results, strict=True):
        assert result.suggested is not None, result.error
        show_sizes(tree, result)
        suggested = result.front[result.suggested]
        if suggested.tree != result.tree:
            print(f"  suggested, but not proven on these rows: {suggested.tree}")


def main() -> None:
    with local_server() as url, permprune.Client(url) as client:
        info = httpx.get(f"{url}/info", trust_env=False).json()
        print("Back end: {backend} ({device}), because {backend_reason}.".format(**info))
        prune(client, "gplearn")
        prune(client, "deap")
        refine(client)
        print()


if __name__ == "__main__":
    main()

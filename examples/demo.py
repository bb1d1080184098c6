"""Prunes real gplearn and DEAP models of log(x + 1) + log(x^2 + 1) through a local server."""

import csv
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile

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
    with (HERE / name).open(newline="") as file:
        cells = list(csv.DictReader(file))
    return [[float(row["x"])] for row in cells], [float(row["y"]) for row in cells]


def show(tree: str, result: permprune.PruneResult) -> None:
    assert result.holdout is not None, result.error
    tested = sum(edit.p is not None for edit in result.edits)
    print(f"\n  before ({result.nodes_before} nodes): {tree[:150]}{'...' * (len(tree) > 150)}")
    print(f"  after  ({result.nodes_after} nodes): {result.tree}")
    print(
        f"  {len(result.edits) - tested} identical and {tested} tested edits; loss on unseen rows "
        f"{result.holdout.loss_before:.3g} -> {result.holdout.loss_after:.3g}"
    )


def main() -> None:
    (X, y), holdout = rows("validation.csv"), rows("holdout.csv")
    with local_server() as url, permprune.Client(url) as client:
        info = httpx.get(f"{url}/info", trust_env=False).json()
        print("Back end: {backend} ({device}), because {backend_reason}.".format(**info))
        for dialect in ("gplearn", "deap"):
            trees = (HERE / f"{dialect}.txt").read_text().splitlines()
            results = client.prune(trees, X, y, dialect=dialect, columns=["x"], holdout=holdout)
            print(f"\n{dialect}, through POST {url}/prune:")
            for tree, result in zip(trees, results, strict=True):
                show(tree, result)
        print()


if __name__ == "__main__":
    main()

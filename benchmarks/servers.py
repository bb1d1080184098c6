"""Real servers on loopback, for the benchmarks and the tests to load, watch and kill."""

import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import httpx
import psutil
from prometheus_client.parser import text_string_to_metric_families

ROOT = Path(__file__).parents[1]
SERVE = (sys.executable, "-m", "permprune_cli", "serve")
NGINX = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")


def free_port() -> int:
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return int(free.getsockname()[1])


def wait_until(condition: Callable[[], object], seconds: float = 60) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.02)


@dataclass(frozen=True)
class Server:
    url: str
    process: "subprocess.Popen[bytes]"
    log_file: Path
    http: httpx.Client

    def log(self) -> str:
        return self.log_file.read_text()

    def is_ready(self) -> bool:
        if self.process.poll() is not None:
            raise RuntimeError(f"The server stopped:\n{self.log()}")
        with suppress(httpx.TransportError):
            return self.http.get("/ready").is_success
        return False

    def worker(self) -> Any:
        return psutil.Process(int(re.findall(r"worker pid=(\d+) is ready", self.log())[-1]))

    def family(self) -> list[Any]:
        parent = psutil.Process(self.process.pid)
        return [parent, *parent.children(recursive=True)]

    def mebibytes(self) -> float:
        return sum(each.memory_info().rss for each in self.family()) / 2**20

    def kill(self) -> None:
        with suppress(psutil.NoSuchProcess):
            for each in reversed(self.family()):
                with suppress(psutil.NoSuchProcess):
                    each.kill()

    def metric(self, name: str, **labels: str) -> float:
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        return sum(
            sample.value
            for family in families
            for sample in family.samples
            if sample.name == f"permprune_{name}" and labels.items() <= sample.labels.items()
        )


@contextmanager
def _running(command: Sequence[str], port: int, variables: dict[str, str]) -> Iterator[Server]:
    url = f"http://127.0.0.1:{port}"
    headers = {"Content-Type": "application/json"}
    with (
        tempfile.NamedTemporaryFile() as log,
        httpx.Client(base_url=url, headers=headers, timeout=120, trust_env=False) as http,
        subprocess.Popen(
            command, stdout=log, stderr=log, cwd=ROOT, env=os.environ | variables
        ) as process,
    ):
        server = Server(url, process, Path(log.name), http)
        try:
            wait_until(server.is_ready)
            yield server
        finally:
            server.kill()


@contextmanager
def service(command: Sequence[str] = SERVE, **settings: object) -> Iterator[Server]:
    settings = {"port": (port := free_port()), "backend": "cpu"} | settings
    variables = {f"PERMPRUNE_{name.upper()}": str(value) for name, value in settings.items()}
    with _running(command, port, variables) as server:
        yield server


@contextmanager
def nginx_before(replicas: Sequence[Server]) -> Iterator[Server]:
    """Runs nginx with the shipped configuration, in which only addresses and paths change."""
    assert NGINX, "needs nginx"
    port, text = free_port(), (ROOT / "docker" / "nginx.conf").read_text()
    [line] = re.findall(r"server permprune:8000.*?;", text)
    lines = [line.replace("permprune:8000", r.url.removeprefix("http://")) for r in replicas]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        text = text.replace(line, " ".join(lines)).replace("/tmp/", f"{folder}/")
        # In place of Docker's name server, each container's name is a group of one.
        addresses = (each.url.removeprefix("http://") for each in replicas)
        groups = map("upstream permprune-permprune-{} {{ server {}; }}".format, count(1), addresses)
        text = text.replace("upstream replicas", f"{' '.join(groups)} upstream replicas")
        text = text.replace("$1:8000", "$1").replace("resolver 127.0.0.11", "#")
        path = Path(folder, "nginx.conf")
        path.write_text(text.replace("listen 8080", f"listen 127.0.0.1:{port}"))
        with _running(
            [NGINX, "-c", str(path), "-e", "stderr", "-g", "daemon off;"], port, {}
        ) as proxy:
            yield proxy

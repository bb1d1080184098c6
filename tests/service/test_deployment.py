"""The Docker files, as far as they can be run without a Docker engine, and real nginx."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

import permprune
from benchmarks.load import calls_through
from benchmarks.servers import NGINX, ROOT, nginx_before, service
from benchmarks.workloads import cubic_rows, different_trees
from tests.service.requests import body

LIBRARIES = "native/permprune_native/lib"
DOCKERFILE = (ROOT / "docker" / "Dockerfile").read_text()
STAGES = dict(re.findall(r"(?ms)^FROM \S+ AS (\w+)$(.*?)(?=^FROM|\Z)", DOCKERFILE))


def needs(found, name):
    return pytest.mark.skipif(not found and not os.environ.get("CI"), reason=f"needs {name}")


needs_compose = needs(shutil.which("docker-compose"), "docker-compose")


def services(*overrides):
    files = [f"--file={name}" for name in ("compose.yaml", *overrides)]
    command = ["docker-compose", *files, "--profile=gp", "config", "--format=json"]
    return json.loads(subprocess.check_output(command, cwd=ROOT))["services"]


@needs_compose
def test_the_plain_composition():
    config = services()
    [port] = config["permprune"]["ports"]
    assert (port["host_ip"], port["published"], port["target"]) == ("127.0.0.1", "8000", 8000)
    assert config["permprune"]["build"]["target"] == "cpu"
    assert config["gp"]["environment"]["PERMPRUNE_URL"] == "http://permprune:8000"


@needs_compose
def test_the_overrides():
    config = services("docker/compose.gpu.yaml", "docker/compose.replicas.yaml")
    deploy = config["permprune"]["deploy"]
    assert deploy["resources"]["reservations"]["devices"][0]["capabilities"] == ["gpu"]
    assert config["permprune"]["build"]["target"] == "cuda" and deploy["replicas"] == 2
    assert not config["permprune"].get("ports")
    assert [port["host_ip"] for port in config["nginx"]["ports"]] == ["127.0.0.1"]
    assert config["nginx"]["volumes"][0]["source"] == str(ROOT / "docker" / "nginx.conf")


def stage(name):
    """The text of an image's stage, after that of its base."""
    return STAGES["base"] + STAGES[name]


def instructions(name, kind):
    return re.findall(rf"(?m)^{kind} (.*)", stage(name))


@pytest.mark.parametrize("name", ["cpu", "cuda"])
def test_each_image_has_a_health_check_and_is_not_root(name):
    [user] = instructions(name, "USER")
    assert f"--uid {user} " in stage(name) and int(user) and instructions(name, "HEALTHCHECK")


def copy_the_images_files(source):
    for name in re.findall(r"(?m)^!(.*)", (ROOT / ".dockerignore").read_text()):
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / name)
    shutil.rmtree(source / LIBRARIES, ignore_errors=True)


@pytest.mark.slow
def test_without_a_compiler_it_installs_and_says_once_how_to_get_the_fast_path(tmp_path):
    copy_the_images_files(tmp_path / "src")
    install = [sys.executable, "-m", "pip", "install", "--no-deps", "--target=site", "./src"]
    subprocess.run(install, cwd=tmp_path, env=os.environ | {"CXX": "absent"}, check=True)
    script = (
        "import permprune\n"
        "for _ in range(2):\n"
        "    [result] = permprune.prune('x0 * 1', [[1]], [1], dialect='infix', rule='identical')\n"
        "    print(result.tree)"
    )
    variables = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    run = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=variables, capture_output=True, text=True
    )
    assert run.stdout == "x0\nx0\n" and run.stderr.count("install g++ or clang++") == 1


@pytest.mark.slow
def test_the_cpu_images_own_commands_on_its_own_files(tmp_path):
    source, scripts = tmp_path / "src", tmp_path / "venv" / "bin"
    copy_the_images_files(source)
    subprocess.run([sys.executable, "-m", "venv", scripts.parent], check=True)

    def within(command):
        return ["env", "-u", "PYTHONPATH", "-C", source, scripts / command[0], *command[1:]]

    def run(line, **variables):
        variables["PATH"] = f"{scripts}{os.pathsep}{os.environ['PATH']}"
        command = ["env", "-u", "PYTHONPATH", "sh", "-c", line]
        subprocess.run(command, cwd=source, env=os.environ | variables, check=True)

    # A library's name holds a digest of its source, so the build keeps the checkout's kernels only
    # if the image's files give the same. It still has the text reader to compile.
    libraries = source / LIBRARIES
    shutil.copytree(ROOT / LIBRARIES, libraries, ignore=shutil.ignore_patterns("text-*"))
    for line in re.findall(r"(?m)^RUN (.*)", STAGES["kernels"]):
        run(line)
    assert len(list(libraries.glob("text-*.so"))) == 1
    [install] = [line for line in instructions("cpu", "RUN") if line.startswith("pip")]
    run(install, CXX="absent")  # as the slim image has no compiler
    [entry], [start] = (instructions("cpu", kind) for kind in ("ENTRYPOINT", "CMD"))
    check = within(json.loads(instructions("cpu", "HEALTHCHECK")[0].partition("CMD")[2]))
    settings = dict(re.findall(r"PERMPRUNE_(\w+)=(\S+)", " ".join(instructions("cpu", "ENV"))))
    assert settings == {"HOST": "0.0.0.0", "PORT": "8000", "BACKEND": "cpu"}

    with service(within(json.loads(entry) + json.loads(start))) as server:
        variables = os.environ | {"PERMPRUNE_PORT": str(server.http.base_url.port)}
        assert subprocess.run(check, env=variables).returncode == 0
        assert server.http.get("/info").json()["device"].startswith("compiled kernels")
        job = [*json.loads(entry), *services()["gp"]["command"], "--evaluations=500", "--json"]
        printed = subprocess.check_output(
            within(job), env=os.environ | {"PERMPRUNE_URL": server.url}
        )
        assert json.loads(printed)["evaluations"] == 500 < server.metric("trees_total")
    assert subprocess.run(check, env=variables, capture_output=True).returncode == 1


@needs(NGINX, "nginx")
@pytest.mark.slow
def test_two_replicas_behind_nginx_share_a_batch_and_survive_a_kill():
    table, trees = cubic_rows(20), different_trees(40)
    arguments, options = (trees, table.X, table.y), {"dialect": "infix", "columns": ["x"]}
    with (
        service(max_trees=5) as first,
        service(max_trees=5) as second,
        nginx_before([first, second]) as proxy,
        permprune.Client(proxy.url) as client,
    ):
        assert client.prune(*arguments, **options) == permprune.prune(*arguments, **options)
        shares = [replica.metric("trees_total") for replica in (first, second)]
        assert sum(shares) == 40 and all(shares)
        for number, share in [*enumerate(shares, 1)] * 2:
            assert f"trees_total {share}\n" in proxy.http.get(f"/replicas/{number}/metrics").text
        assert "/replicas/1/metrics" in proxy.http.get("/metrics").json()["detail"][0]["msg"]
        assert proxy.http.post("/prune", content=body().ljust(3 * 2**20)).status_code == 200
        reply = proxy.http.post("/prune", content=body().ljust(2**28 + 1))
        assert reply.status_code == 413 and reply.json()["detail"][0]["limit"] == "body_bytes"

        assert calls_through(proxy.url, first.kill).keys() == {True}
        second.kill()
        reply = proxy.http.post("/prune", content=body())
        assert (reply.status_code, reply.headers["Retry-After"]) == (503, "1")

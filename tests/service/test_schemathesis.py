import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.servers import ROOT, service


@pytest.mark.slow
def test_generated_requests_get_documented_answers(tmp_path):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance"
    with service() as server:
        command = [
            Path(sys.executable).with_name("schemathesis"),
            *("run", ROOT / "openapi.json", "--url", server.url, "--seed=1", "--max-examples=50"),
            *(f"--checks={checks},response_schema_conformance", "--request-timeout=60"),
            "--suppress-health-check=all",
        ]
        run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert run.returncode == 0, run.stdout
        assert server.metric("requests_total", status="200") > 0

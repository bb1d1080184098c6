import json

import pytest
from typer.testing import CliRunner

from permprune_cli.main import app


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Runs permprune in an empty folder, and checks its exit status."""
    monkeypatch.chdir(tmp_path)

    def command(*arguments, status=0):
        outcome = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert outcome.exit_code == status, outcome.stderr
        return json.loads(outcome.stdout) if "--json" in arguments and not status else outcome

    return command

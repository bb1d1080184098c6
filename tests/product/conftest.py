import pytest

from examples.demo import local_server


@pytest.fixture(scope="session")
def url():
    """A real server, in a process of its own."""
    with local_server("--backend", "cpu") as address:
        yield address

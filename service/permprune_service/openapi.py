"""Prints the OpenAPI document. `make openapi` saves it at the root."""

import json

from permprune_service.app import create_app
from permprune_service.settings import Settings
from permprune_service.supervisor import Supervisor


def document() -> str:
    return json.dumps(create_app(Settings(), Supervisor(Settings())).openapi(), indent=2) + "\n"


if __name__ == "__main__":
    print(document(), end="")

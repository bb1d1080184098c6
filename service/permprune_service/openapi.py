"""Prints the OpenAPI document. `make openapi` saves it at the root."""

import json

from permprune._backends import choose_backend
from permprune_service.app import create_app


def document() -> str:
    return json.dumps(create_app(choose_backend("cpu")).openapi(), indent=2) + "\n"


if __name__ == "__main__":
    print(document(), end="")

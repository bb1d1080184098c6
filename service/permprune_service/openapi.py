"""Prints the OpenAPI document. `make openapi` saves it at the root."""

import json

from permprune_service.app import create_app
from permprune_service.pool import Pool
from permprune_service.settings import Settings


def document() -> str:
    return json.dumps(create_app(Settings(), Pool(Settings())).openapi(), indent=2) + "\n"


if __name__ == "__main__":
    print(document(), end="")

"""Logs go to standard error. They hold request ids and counts, and nothing that a user sent."""

import logging

log = logging.getLogger("permprune")


def configure() -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")

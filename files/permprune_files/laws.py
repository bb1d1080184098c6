"""Reads a user's own laws, from a TOML file with a line such as `Mine = "a * x^n"` for each."""

import tomllib

from permprune_files.sources import FileError, Source


def read_laws(source: Source, encoding: str | None) -> dict[str, object]:
    """Returns the text of each law by its name. The request checks those."""
    try:
        return tomllib.loads(source.text(encoding, "a list of laws"))
    except tomllib.TOMLDecodeError as error:
        example = 'Each line must be such as "My law" = "a * x / (b + x)".'
        raise FileError(f"{source.name}: {error}. {example}") from None

"""One table as a caller gives it: arrays, lists or frames."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from permprune._data import BY_ROW as BY_ROW
from permprune._data import LabelledData, data_fields
from permprune._data import as_array as as_array
from permprune._data import as_labels as as_labels
from permprune._data import as_one_column as as_one_column
from permprune._data import as_vector as as_vector
from permprune._errors import RequestError, checked
from permprune_core.trees.table import Table

OTHER_ROWS = ("holdout", "training")


class Rows(NamedTuple):  # FORWARD
    X: Any
    y: Any
    sample_weight: Any = None
    groups: Any = None
    sigma: Any = None

    @classmethod
    def of(cls, name: str, given: Any) -> "Rows":
        return given if isinstance(given, Rows) else cls(**parse_rows(name, given))

    def fields(self, columns: Any = None) -> dict[str, Any]:
        return data_fields(self._asdict(), columns)


def parse_rows(name: str, given: Any) -> dict[str, Any]:
    """Returns rows in any form that `holdout` may have as a dict by the names of `Data`."""
    if isinstance(given, Table):
        return {"X": given, "y": None}
    if isinstance(given, tuple | list) and len(given) in (2, 3):
        return dict(zip(("X", "y", "sample_weight"), given, strict=False))
    if isinstance(given, Mapping) and {"X", "y"} <= given.keys() <= {"X", "y", *BY_ROW}:
        return dict(given)
    raise RequestError(
        f"{name}: expected a pair (X, y), or (X, y, sample_weight), or a dict with X, y and "
        f"any of {', '.join(BY_ROW[:-1])} and {BY_ROW[-1]}"
    )


def parse_table(name: str, given: Any, columns: Any = None, **vectors: Any) -> Table:
    """Checks rows in any form that `holdout` may have, with any further vectors that are given."""
    rows = parse_rows(name, given) | {key: own for key, own in vectors.items() if own is not None}
    return checked(LabelledData, data_fields(rows, columns)).table()


def other_rows(options: Mapping[str, Any]) -> dict[str, Rows]:
    """The further tables among the options. The request checks a word such as `same`."""
    given = {name: options.get(name) for name in OTHER_ROWS}
    return {n: Rows.of(n, rows) for n, rows in given.items() if not isinstance(rows, str | None)}

"""Reads a column of dates or clock times as people write them, unless it has two readings."""

import re
from contextlib import suppress
from datetime import datetime
from functools import cache

import numpy as np

from permprune_core.trees.arrays import Floats
from permprune_core.trees.errors import quoted
from permprune_core.trees.labels import Cells
from permprune_core.trees.progress import checkpoint
from permprune_core.trees.times import Times, seconds_of, since_1970

# The ways to write a date, with slashes for any separator, by what comes first in it.
_PLAIN = "%Y/%m/%d %Y/%m %m/%Y %Y/%b/%d %d/%b/%Y %d/%B/%Y %d/%b/%y %b/%d/%Y %B/%d/%Y %b/%Y %B/%Y"
_FORMATS = {
    "": _PLAIN.split(),
    "day": ["%d/%m/%Y", "%d/%m/%y"],
    "month": ["%m/%d/%Y", "%m/%d/%y"],
    "year": ["%y/%m/%d"],
}
_SEPARATOR = re.compile(r"[-/., ]+")
_DATE_AND_TIME = re.compile(r"(.*?)[,T ]*(?:(\d+:[\d:.]+) ?([AP]M)?)?", re.IGNORECASE | re.DOTALL)
_LONGEST, _HALF_A_DAY = 48, 43_200  # characters, and seconds


def read_times(cells: Cells) -> tuple[Floats | None, Times] | None:
    """Returns the cells as seconds, or only the doubt about them, or None if they are no times."""
    listed = cells.tolist()
    present = [cell for cell in dict.fromkeys(listed) if cell is not None and str(cell).strip()]
    texts = [str(cell).strip() for cell in present]
    if not (readings := _readings(texts)):
        return None
    are_clocks = not _parts(texts[0])[0]
    if doubt := _doubt(texts, readings):
        return None, Times(are_clocks, doubt)
    known = dict(zip(present, next(iter(readings.values())), strict=True))
    seconds = np.array([known.get(cell, np.nan) for cell in listed])
    if are_clocks and _passes_midnight(seconds[~np.isnan(seconds)]):
        return None, Times(True, "the clock seems to pass midnight. Add the date to each time.")
    return seconds, Times(are_clocks)


def _readings(texts: list[str]) -> dict[str, list[float]]:
    """Returns the seconds under each reading that suits all the texts, by what comes first."""
    found = {first: own for first, formats in _FORMATS.items() if (own := _read(texts, formats))}
    # Few write the year first in two digits, so that counts only if it brings the dates closer.
    spans = {first: np.ptp(own) for first, own in found.items()}
    if spans.pop("year", -1) >= min(spans.values(), default=np.inf):
        del found["year"]
    return found


def _read(texts: list[str], formats: list[str]) -> list[float]:
    """Returns the seconds of each text, or nothing unless all have one of these formats."""

    @cache
    def midnight(date: str) -> float | None:
        for each in formats if date else ():
            with suppress(ValueError):
                return since_1970(datetime.strptime(_SEPARATOR.sub("/", date), each))
        return None if date or formats is not _FORMATS[""] else 0.0

    found = []
    for text in texts:
        checkpoint()
        if len(text) > _LONGEST:
            return []
        if formats is not _FORMATS[""] or (seconds := seconds_of(text)) is None:
            date, time = _parts(text)
            if (start := midnight(date)) is None or time is None:
                return []
            seconds = start + time
        found.append(seconds)
    return found


def _parts(text: str) -> tuple[str, float | None]:
    """Returns the text of any date, and the seconds since midnight."""
    match = _DATE_AND_TIME.fullmatch(text)
    assert match, "every text matches"
    date, clock, half = match.groups()
    seconds = seconds_of(clock) if clock else 0.0 if date else None
    if seconds is not None and half:
        seconds = seconds % _HALF_A_DAY + _HALF_A_DAY * (half.upper() == "PM")
    return date, seconds


def _doubt(texts: list[str], readings: dict[str, list[float]]) -> str:
    (first, seconds), *others = readings.items()
    for other, theirs in others:
        for at in np.flatnonzero(np.not_equal(seconds, theirs))[:1].tolist():
            return (
                f"the date {quoted(texts[at])} could have the {first} or the {other} first, and no "
                "other cell settles that. Write the dates as 2024-02-05."
            )
    return ""


def _passes_midnight(seconds: Floats) -> bool:
    """Says whether the times end before they start, and go back only by over half a day."""
    steps = np.diff(seconds)
    return bool(seconds[0] > seconds[-1] and (steps[steps < 0] < -_HALF_A_DAY).all())

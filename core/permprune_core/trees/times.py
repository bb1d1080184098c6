"""Dates and clock times, which a table holds as seconds since 1970 or since midnight."""

import re
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

# By the operator that counts in it: the seconds in each unit, from the largest down.
UNITS = {
    "years_since": 31_557_600,
    "days_since": 86_400,
    "hours_since": 3600,
    "minutes_since": 60,
    "seconds_since": 1,
}
_LEAST_SPAN = 3  # in the unit that a column gets
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_CLOCK = re.compile(r"(\d{1,4}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?", re.ASCII)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[T ].+)?", re.ASCII)


class Times(NamedTuple):
    """What is known of a column of dates or clock times."""

    is_clock: bool
    doubt: str = ""  # why it cannot be read, if it cannot


def is_clock(text: str) -> bool:
    return bool(_CLOCK.fullmatch(text))


def seconds_of(text: str) -> float | None:
    """Parses a clock time, or a date as ISO 8601 has it. One without a zone is taken as UTC."""
    if clock := _CLOCK.fullmatch(text):
        return 3600 * int(clock[1]) + 60 * int(clock[2]) + float(clock[3] or 0)
    try:
        return since_1970(datetime.fromisoformat(text)) if _ISO_DATE.fullmatch(text) else None
    except ValueError:
        return None


def since_1970(moment: datetime) -> float:
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH).total_seconds()


def time_text(seconds: float, as_clock: bool) -> str:
    """Writes what `seconds_of` reads, without a midnight or needless seconds."""
    if as_clock:
        minutes, rest = divmod(round(seconds, 6), 60)
        text = f"{minutes // 60:02.0f}:{minutes % 60:02.0f}:{rest:09.6f}".rstrip("0").rstrip(".")
        return text.removesuffix(":00")
    moment = (_EPOCH + timedelta(seconds=seconds)).replace(tzinfo=None)
    return moment.isoformat(" ").removesuffix(":00").removesuffix(" 00:00")


def unit_for(span: float) -> str:
    """Returns the operator with the largest unit that a span of seconds holds a few times."""
    return next((name for name, own in UNITS.items() if span >= _LEAST_SPAN * own), "seconds_since")

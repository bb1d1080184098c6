"""Long formulas and measured values, shortened for people to read."""

import math
import re

_BETWEEN_OPERANDS = re.compile(r" [-+*/^<>&|] |, |[()]")


def abridged(text: str, longest: int, mark: str = "…") -> str:
    """Cuts a text where no name or number is, even if that makes it longer."""
    if len(text) <= longest:
        return text
    ends = [match.end() for match in _BETWEEN_OPERANDS.finditer(text, 0, longest)]
    if not ends or ends[-1] < longest // 2:
        later = _BETWEEN_OPERANDS.search(text, max(longest - 2, 0), 3 * longest)
        ends += [later.end()] if later else [] if ends else [3 * longest]
    return text if ends[-1] >= len(text) else f"{text[: ends[-1]].rstrip()} {mark}"


def round_to_error(value: float, error: float | None) -> tuple[str, str, int]:
    """Rounds the error to two digits and the value alike. Returns both, and their power of ten.

    A value without an error keeps its digits, as nothing says which of them matter.
    """
    if not error or not math.isfinite(error):
        digits, _, exponent = f"{value:.15g}".partition("e")
        return digits, "0" if error == 0 else "", int(exponent or 0)
    power = math.floor(math.log10(max(abs(value), error)))
    last = max(math.floor(math.log10(float(f"{error:.2g}"))) - 1, power - 15)
    power = 0 if power > -4 and (last <= 0 or power < 6) else max(power, -300)
    decimals = power - last
    digits, spread = (
        f"{round(each / 10.0**power, decimals) + 0:.{max(decimals, 0)}f}" for each in (value, error)
    )
    return digits, spread, power


def written_alike(value: float, error: float | None) -> list[str]:
    """Writes a value and any error to the same decimal place."""
    *texts, power = round_to_error(value, error)
    return [f"{text}e{power}" if power else text for text in texts if text]

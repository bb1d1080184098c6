"""The front page, and the manual of the API."""

from permprune_files.options import options_of
from permprune_service.admission import ROUTES

PAGE_ROUTE = "page"

# The report has every form, and the page takes no predictions to check.
_LEFT_OFF = ("outputs", "explain", "expected_tolerance")
OPTIONS = {
    button: {
        name: option
        for name, option in options_of(ROUTES[button].request).items()
        if name not in _LEFT_OFF
    }
    for button in ("refine", "prune", "fit")
}

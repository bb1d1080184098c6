"""The front page, and the manual of the API."""

from permprune_files.options import options_of
from permprune_files.roles import COLUMN_LISTS
from permprune_service.admission import ROUTES

PAGE_ROUTE = "page"

# Each button's options. The report has every form, and the page takes no predictions to check.
OPTIONS = {
    button: options_of(
        ROUTES[button], without=("outputs", "explain", "expected_tolerance", *COLUMN_LISTS)
    )
    for button in ("refine", "prune", "fit")
}

"""The front page, and the manual of the API."""

from permprune_files.options import options_of
from permprune_files.roles import COLUMN_LISTS
from permprune_service.admission import ROUTES

PAGE_ROUTE = "page"

# Each call's options. The report has every form, and the page takes no predictions to check.
OPTIONS = {
    call: options_of(
        ROUTES[call], without=("outputs", "explain", "expected_tolerance", *COLUMN_LISTS)
    )
    for call in ("refine", "prune", "fit")
}

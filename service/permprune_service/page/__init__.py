"""The front page, and the manual of the API."""

ROUTE = "page"

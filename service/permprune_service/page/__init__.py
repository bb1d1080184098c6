"""The front page, and the manual of the API."""

PAGE_ROUTE = "page"

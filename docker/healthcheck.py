"""Fails unless the service in this container is ready."""

import os
from http.client import HTTPConnection

connection = HTTPConnection("127.0.0.1", int(os.environ["PERMPRUNE_PORT"]), timeout=4)
connection.request("GET", "/ready")
raise SystemExit(connection.getresponse().status != 200)

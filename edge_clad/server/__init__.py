"""`edge-clad serve`: the HTTP interface to a running line, and the operator page."""

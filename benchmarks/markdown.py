"""Tables for the docs, which are always generated from raw results."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

Rows = Iterable[Iterable[Any]]


def table(rows: Rows) -> str:
    header, *body = ([f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row] for row in rows)
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *body))


def filled(page: str, tables: Mapping[str, Callable[[], Rows]]) -> str:
    """The page with a fresh table after each `<!-- name -->`."""
    return re.sub(r"<!-- (\w+) -->\n(?:\|.*\n)*", lambda mark: f"<!-- {mark[1]} -->\n{table(tables[mark[1]]())}", page)


def megabytes(size_bytes: float) -> str:
    return f"{size_bytes / 1e6:,.0f} MB"

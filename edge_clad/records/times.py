"""Moments as people type and read them. The history stores milliseconds since 1970."""

import math
import re
import time
from datetime import datetime, timedelta, timezone

from edge_clad.errors import EdgeCladError

DAY_MS = 86_400_000
_UNITS_MS = {"s": 1000, "m": 60_000, "h": 3_600_000, "d": DAY_MS}
_ROUND_S = (1, 5, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200)
_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)

Moment = str | datetime
"""ISO 8601, or an age such as `8h`. Without a zone it is the station's local time."""


def now_ms() -> int:
    return time.time_ns() // 10**6


def parse_time(moment: Moment) -> int:
    try:
        if isinstance(moment, str):
            if age := re.fullmatch(r"(\d{1,4}(?:\.\d+)?) ?([smhd])", moment):
                return now_ms() - round(float(age[1]) * _UNITS_MS[age[2]])
            moment = datetime.fromisoformat(moment.replace("Z", "+00:00"))  # Python 3.10 does not know the Z.
        return (moment.astimezone(timezone.utc) - _EPOCH) // timedelta(milliseconds=1)
    except (ValueError, OverflowError):
        raise EdgeCladError(
            f"{moment!r} is not a time: write it like 2025-03-14, 2025-03-14T06:00 or 2025-03-14T06:00Z, "
            "or give an age such as 30m, 8h or 7d"
        ) from None


def iso_time(time_ms: int) -> str:
    """In UTC, as a result has it."""
    return (_EPOCH + timedelta(milliseconds=time_ms)).isoformat(timespec="milliseconds")


def local_time(time_ms: float, pattern: str = "%Y-%m-%d %H:%M:%S") -> str:
    return (_EPOCH + timedelta(milliseconds=time_ms)).astimezone().strftime(pattern)


def round_times(since_ms: int, until_ms: int, most: int) -> list[int]:
    """Evenly spaced moments inside a period, at most `most`, that are round on the local clock."""
    rough_ms = (until_ms - since_ms) / most
    step_ms = next((1000 * step for step in _ROUND_S if 1000 * step >= rough_ms), math.ceil(rough_ms / DAY_MS) * DAY_MS)
    offset_ms = 1000 * time.localtime(until_ms // 1000).tm_gmtoff
    return list(range(since_ms + step_ms - (since_ms + offset_ms) % step_ms, until_ms, step_ms))

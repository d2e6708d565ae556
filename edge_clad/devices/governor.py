"""Watch a `learn` as it reports progress: pause it while the board is hot, and stop it before RAM runs out."""

import time
from contextlib import suppress
from pathlib import Path

import psutil

from edge_clad.devices.profiles import Profile
from edge_clad.errors import BudgetError
from edge_clad.sizes import format_size
from edge_clad.work import Progress

_ZONES = Path("/sys/class/thermal")
_LOOK_EVERY_S = 0.2
_PAUSE_S = 2.0
_COOL_BY_C = 5
_SHARE_OF_RAM = 0.8


def ram_budget_bytes(profile: Profile) -> int:
    share = round(_SHARE_OF_RAM * psutil.virtual_memory().total)
    return min(profile.ram_budget or share, share)


def resident_bytes() -> int:
    return psutil.Process().memory_info().rss


def temperature_c() -> float | None:
    """The hottest zone's. A Jetson's cv zones are left out, since they report nonsense while powered down."""
    readings = []
    for zone in _ZONES.glob("thermal_zone*"):
        with suppress(OSError, ValueError):
            if not (zone / "type").read_text().lower().startswith("cv"):
                readings.append(int((zone / "temp").read_bytes() or b"") / 1000)
    return max(readings, default=None)


class Governor:
    """A `Progress` that passes everything on."""

    def __init__(self, profile: Profile, progress: Progress) -> None:
        self._limit_c, self._budget_bytes = profile.max_temperature_c, ram_budget_bytes(profile)
        self._progress, self._next_look = progress, 0.0

    def __call__(self, stage: str, done: int, total: int) -> None:
        self._progress(stage, done, total)
        if time.monotonic() < self._next_look:
            return
        if (used_bytes := resident_bytes()) > self._budget_bytes:
            raise BudgetError(
                f"learning took {format_size(used_bytes)}, over the RAM budget of {format_size(self._budget_bytes)}, "
                "and nothing was stored: raise ram_budget in the device's profile, or give fewer photos"
            )
        if self._limit_c and (hottest := temperature_c() or 0) >= self._limit_c:
            self._cool(hottest, self._limit_c - _COOL_BY_C)
        self._next_look = time.monotonic() + _LOOK_EVERY_S

    def _cool(self, start_c: float, target_c: float) -> None:
        stage, degrees = f"Too hot: cooling to {target_c:.0f} C", round(start_c - target_c)
        while (now_c := temperature_c() or 0) > target_c:
            self._progress(stage, max(0, int(start_c - now_c)), degrees)
            time.sleep(_PAUSE_S)
        self._progress(stage, degrees, degrees)

"""A camera over a drawn belt, on which gears pass. One in five is defective."""

import time
from functools import partial

import numpy as np

from edge_clad.devices.profiles import Profile
from edge_clad.imaging.files import Pixels
from edge_clad.line.sources.camera import Arrival, Camera
from edge_clad.parts.drawn_belt import Belt, Conveyor, drawn_cutout

_HEIGHT, _WIDTH, _PART_PX = 540, 960, 260
_PITCH_PX, _SPEED_PX_S, _FRAMES_A_SECOND = 520, 400, 15


def open_simulated(address: str, profile: Profile) -> Camera | None:
    if address != "simulated":
        return None
    rng = np.random.default_rng(1)
    flaws = {3: "stain", 8: "scratch", 13: "missing"}
    pool = [drawn_cutout(0, rng, flaws.get(index), _PART_PX) for index in range(15)]  # type: ignore[arg-type]
    conveyor = Conveyor(Belt("green", _HEIGHT, _WIDTH), lambda index: pool[index % len(pool)], _PITCH_PX)
    return Camera("the simulated belt", partial(RunningBelt, conveyor, _SPEED_PX_S, _FRAMES_A_SECOND))


def good_photos(count: int) -> list[Pixels]:
    """Of other gears than those that will pass."""
    rng, belt = np.random.default_rng(0), Belt("green", _HEIGHT, _WIDTH)
    return [belt.still([drawn_cutout(0, rng, side_px=_PART_PX)], rng) for _ in range(count)]


class RunningBelt:
    """A camera's `Device`. The belt waits for nobody: a frame that is not fetched in time is lost."""

    def __init__(self, conveyor: Conveyor, speed_px_s: float, frames_a_second: float) -> None:
        self._conveyor, self._interval_s, self._taken_at = conveyor, 1 / frames_a_second, time.monotonic()
        self.run_at(speed_px_s)

    def run_at(self, speed_px_s: float) -> float:
        """Start the belt from its beginning, and say when that was."""
        self._motion = time.monotonic(), speed_px_s
        return self._motion[0]

    def advance(self) -> Arrival:
        self._taken_at += self._interval_s * max(1, (time.monotonic() - self._taken_at) // self._interval_s)
        time.sleep(max(0, self._taken_at - time.monotonic()))
        return Arrival(self._taken_at, is_new=True)

    def picture(self) -> Pixels:
        started_at, speed_px_s = self._motion
        return self._conveyor.frame(speed_px_s * max(0, self._taken_at - started_at))

    def close(self) -> None:
        """There is nothing to give back."""

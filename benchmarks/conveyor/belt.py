"""A whole line, with its history, Modbus server and GPIO process, on a drawn 1920x1080 belt at 30 frames a second.

The frames are drawn in this process, on the same cores, which stands in for decoding a camera's stream. The pins are
the tests' stand-in, so a pulse's time is when libgpiod's bindings would have called the kernel.
"""

import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.measure import run_command
from edge_clad import Station
from edge_clad.imaging.files import encode_image
from edge_clad.line.config import GpioConfig, LineConfig, ModbusConfig
from edge_clad.line.jobs import Jobs
from edge_clad.line.outputs import OutputHealth
from edge_clad.line.outputs.history import Recorder
from edge_clad.line.result import Request, Result
from edge_clad.line.running import running
from edge_clad.line.sources import opening
from edge_clad.line.sources.camera import Camera
from edge_clad.line.sources.simulated import RunningBelt
from edge_clad.parts.drawn_belt import Belt, Conveyor, drawn_cutout
from tests.line.wiring import PINS, Wiring
from tests.serving import eventually, free_port

_RATE, _PITCH_PX, _PART_PX = 30, 300, 220
_DELAY_S, _PULSE_S = 1.0, 0.01
_POOL, _BAD_EVERY = 70, 7


class Results(list[Result]):
    """An output that keeps every result, without its pictures."""

    def start(self, line: object) -> None:
        self.clear()

    def publish(self, result: Result) -> None:
        self.append(result.without_pictures())

    def stop(self) -> None:
        """The results stay, to be counted."""

    def health(self) -> OutputHealth:
        return OutputHealth()


@contextmanager
def source_named(address: str, camera: Camera) -> Iterator[None]:
    opening.KINDS[address] = lambda given, _: camera if given == address else None
    try:
        yield
    finally:
        del opening.KINDS[address]


class Rig:
    def __init__(self, folder: Path, preset: str) -> None:
        self.folder, self.wiring, self._belt = folder, Wiring(folder / "chip"), Belt("green", 1080, 1920)
        self._rng = rng = np.random.default_rng(0)
        self._pool = [drawn_cutout(0, rng, "stain" if _is_bad(index) else None, _PART_PX) for index in range(_POOL)]
        self.station = Station.open(folder / "home")
        # In another process, whose memory then does not count as the line's.
        run_command("learn", "--home", folder / "home", "--task", "gear", "--preset", preset, *self._photos(0, 30))

    def config(self, address: str, delay_s: float, pulse_s: float, **keys: Any) -> LineConfig:
        timing = {"chip": str(self.wiring.folder), "delay_ms": 1000 * delay_s, "pulse_ms": 1000 * pulse_s}
        (self.wiring.folder / "levels").unlink(missing_ok=True)
        pins = PINS | {"trigger_pin": None} if keys.get("track") else PINS
        config = LineConfig(gpio=GpioConfig().changed(pins | timing), modbus=ModbusConfig(port=free_port()), **keys)
        return config.with_options([address], ["gear"])

    def run(self, count: int, parts_a_second: float, while_learning: bool = False) -> dict[str, Any]:
        speed_px_s, requests, results = parts_a_second * _PITCH_PX, list[Request](), Results()
        conveyor = Conveyor(self._belt, lambda index: self._pool[index % _POOL], _PITCH_PX, count)
        device = RunningBelt(conveyor, 0, _RATE)
        middles = np.array([(conveyor.travel_to_middle(each), conveyor.placed(each).y) for each in range(count)])
        config = self.config("belt", _DELAY_S, _PULSE_S, track=True)
        with (
            source_named("belt", Camera("the belt", lambda: device)),
            running(self.station, config, [results, Recorder(self.station)]) as line,
            closing(Jobs(self.station, config.learn_nice)) as jobs,
        ):

            def note(request: Request, _: Future[Result]) -> None:
                requests.append(request)

            line.on_request.append(note)
            photos = self._photos(1, 30) if while_learning else []
            started_at, cpu_s, learning_s = device.run_at(speed_px_s), time.process_time(), 0.0
            while time.monotonic() < started_at + (middles[-1, 0] + self._belt.width) / speed_px_s + 2 * _DELAY_S:
                if while_learning and not (jobs.latest and jobs.latest.state == "running"):
                    jobs.start("learn", "board", lambda stack, progress: (photos, {}), locate="on")
                time.sleep(0.1)
                learning_s += 0.1 * bool(jobs.latest and jobs.latest.state == "running")
            cores = (time.process_time() - cpu_s) / (time.monotonic() - started_at)
            with suppress(AssertionError):  # A station that has fallen behind still has frames to look at.
                eventually(lambda: len(results) >= count, 5)
            late = sum(output.health().lost for output in line.outputs if type(output).__name__ == "Gpio")
        truth = started_at + middles[:, 0] / speed_px_s
        return {
            "parts": count,
            "parts_a_second": parts_a_second,
            "cores_used": cores,
            "learning_s": learning_s,
            "late_verdicts": late,
            **self._judged(results, np.array([each.at for each in requests]), truth, middles[:, 1]),
        }

    def _judged(self, results: list[Result], told: Any, truth: Any, lanes: Any) -> dict[str, Any]:
        """A result is matched to the part in its lane that passed the middle nearest to its time."""
        numbers = [
            int(np.argmin(np.abs(truth - at) + (np.abs(lanes - result.passage.y) > 20))) if result.passage else -1
            for result, at in zip(results, told, strict=True)
        ]
        verdicts = {number: result.inspection.verdict for number, result in zip(numbers, results, strict=True)}
        passes = np.array(self.wiring.rises("pass"))
        pulses = np.sort([*passes, *self.wiring.rises("reject")])

        def nearest(moments: Any, to: Any) -> Any:
            return np.abs(moments[:, None] - _DELAY_S - to).argmin(axis=1)

        def errors_ms(to: Any) -> dict[str, float]:
            errors = 1000 * np.abs(pulses - _DELAY_S - to[nearest(pulses, to)])
            return dict(zip(("p50", "p99", "max"), np.percentile(errors, (50, 99, 100)).tolist(), strict=True))

        return {
            "results": len(results),
            "each_once_in_order": numbers == list(range(len(truth))),
            "parts_without_a_result": len(set(range(len(truth))) - set(numbers)),
            "verdicts": dict(Counter(each.inspection.reason or each.inspection.verdict for each in results)),
            "bad_parts_called_good": sum(_is_bad(n) and each == "good" for n, each in verdicts.items()),
            "good_parts_called_defect": sum(not _is_bad(n) and each == "defect" for n, each in verdicts.items()),
            "pulses": len(pulses),
            "pass_pulses": len(passes),
            "wrong_pass_pulses": sum(_is_bad(n) or verdicts.get(n) != "good" for n in nearest(passes, truth).tolist()),
            "pulse_error_ms": errors_ms(told),
            "pulse_error_from_the_true_position_ms": errors_ms(truth),
        }

    def _photos(self, design: int, count: int) -> list[Path]:
        paths = [self.folder / f"{design}-{index}.bmp" for index in range(count)]
        for path in paths:
            photo = self._belt.still([drawn_cutout(design, self._rng, None, _PART_PX)], self._rng)
            path.write_bytes(encode_image(photo, ".bmp"))
        return paths


def _is_bad(number: int) -> bool:
    return number % _BAD_EVERY == 3

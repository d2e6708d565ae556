"""The other end of the wires of a stand-in GPIO chip."""

import os
import struct
import time
from pathlib import Path

PINS = {"trigger_pin": 17, "pass_pin": 22, "reject_pin": 23, "heartbeat_pin": 24}


class Wiring:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir()
        os.mkfifo(folder / "edges")
        paths = (str(Path(__file__).with_name("gpio_chip")), os.environ.get("PYTHONPATH"))
        self.environment = {"PYTHONPATH": os.pathsep.join(filter(None, paths))}

    def trigger(self, ago_s: float = 0) -> float:
        with (self.folder / "edges").open("wb") as edges:
            edges.write(struct.pack("q", round((at := time.monotonic() - ago_s) * 1e9)))
        return at

    def changes(self, output: str) -> list[tuple[float, int]]:
        rows = [line.split() for line in (self.folder / "levels").read_text().split("\n")[:-1]]
        return [(float(at), int(level)) for at, pin, level in rows if int(pin) == PINS[f"{output}_pin"]]

    def rises(self, output: str) -> list[float]:
        return [at for at, level in self.changes(output) if level]

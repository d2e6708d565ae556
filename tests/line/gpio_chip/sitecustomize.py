"""With this folder on PYTHONPATH, a folder stands in for a GPIO chip in every Python process.

libgpiod's own Python bindings run as they are. Only the three classes of their C module that lead to the kernel are
replaced. The folder holds `levels`, a line for each change of a wire; `edges`, a FIFO of debounced edges; and `pins`,
the settings as the kernel would get them.
"""

import errno
import fcntl
import json
import os
import struct
import time
from pathlib import Path
from types import SimpleNamespace

from gpiod import EdgeEvent, _ext
from gpiod.line import Value


class LineConfig(dict):
    def add_line_settings(self, offsets, settings):
        self.update(dict.fromkeys(offsets, settings))


class Chip:
    def __init__(self, path):
        self.path = Path(path)
        self.path.stat()

    def get_info(self):
        return SimpleNamespace(num_lines=28)

    def get_line_name(self, offset):
        return None

    def request_lines(self, config, consumer, event_buffer_size):
        return Request(self.path, config)

    def close(self):
        pass


class Request:
    chip_name = "stand-in"

    def __init__(self, folder, config):
        self._levels = (folder / "levels").open("a", buffering=1)
        try:
            fcntl.flock(self._levels, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise OSError(errno.EBUSY, os.strerror(errno.EBUSY)) from None
        self._config, self._wires, self.offsets = config, {}, list(config)
        self.fd = os.open(folder / "edges", os.O_RDWR)
        (folder / "pins").write_text(json.dumps(config))
        outputs = (pin for pin, each in config.items() if each["direction"] == _ext.DIRECTION_OUTPUT)
        self.set_values({pin: Value(config[pin]["output_value"]) for pin in outputs})

    def set_values(self, values):
        for pin, value in values.items():
            if self._config[pin]["direction"] != _ext.DIRECTION_OUTPUT:
                raise PermissionError(errno.EPERM, os.strerror(errno.EPERM))
            if self._wires.get(pin) != (level := value.value ^ self._config[pin]["active_low"]):
                self._wires[pin] = level
                self._levels.write(f"{time.monotonic()} {pin} {level}\n")

    def get_values(self, offsets, values):
        values[:] = [Value.INACTIVE] * len(offsets)

    def read_edge_events(self, max_events):
        (pin,) = (pin for pin, each in self._config.items() if each["edge_detection"] != _ext.EDGE_NONE)
        times_ns = struct.iter_unpack("q", os.read(self.fd, 8 * (max_events or 64)))
        return [EdgeEvent(_ext.EDGE_EVENT_TYPE_RISING, time_ns, pin, 0, 0) for (time_ns,) in times_ns]

    def release(self):
        """As on a Pi, the wires keep their levels."""
        self._levels.close()
        os.close(self.fd)


_ext.Chip, _ext.LineConfig, _ext.LineSettings = Chip, LineConfig, dict

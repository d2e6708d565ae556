"""What a PLC reads and writes. docs/plc.md has the map, which is a contract: add to it, and move nothing."""

import math
import secrets
import struct
import threading
import time
from collections import Counter, deque
from collections.abc import Sequence
from concurrent.futures import Future
from typing import NamedTuple

from edge_clad.errors import EdgeCladError
from edge_clad.line.line import Line
from edge_clad.line.result import UPLOADS, Request, Result

INPUT_REGISTERS = HOLDING_REGISTERS = 46
COILS = 2
MAX_UNACKNOWLEDGED = 1000
VERDICTS = ("good", "defect", "unknown", "error")
REASONS = (
    *("surface", "shape", "colour", "layout", "wrong_product", "stranger", "empty", "cut_off", "blurred"),
    "skipped",
)

_NONE, _GOOD, _ERROR, _OTHER = 0, 1, 4, 0xFFFF
_BEATS_A_SECOND = 10
_TEXT_REGISTERS = 16
_RESULT = 20
_ACKNOWLEDGE, _PRODUCT, _SERIAL, _LOT = 0, 1, slice(10, 26), slice(30, 46)


class _Waiting(NamedTuple):
    number: int
    registers: list[int]
    serial: list[int]
    at: float


class Registers:
    """One lock covers every read, so no read holds parts of two results."""

    def __init__(self, line: Line, products: Sequence[str]) -> None:
        self._line, self._products, self._lock = line, products, threading.Lock()
        self.holding = [0] * HOLDING_REGISTERS
        self.coils = [False] * COILS
        self._start = 1 + secrets.randbelow(0xFFFF)
        self._beat, self._verdict, self._triggers = 0, _NONE, 0
        self._parts, self._waiting, self._was_read = Counter[str](), deque[_Waiting](), False
        self.lost = 0

    def note_request(self, request: Request, _: Future[Result]) -> None:
        with self._lock:
            self._triggers += request.origin == "trigger"

    def note_result(self, result: Result) -> None:
        if result.origin in UPLOADS:
            return
        inspection, passage = result.inspection, result.passage
        ratio = (inspection.score or 0) / (inspection.threshold or 1)
        place = (passage.x, passage.y, math.hypot(passage.speed_x, passage.speed_y)) if passage else (0, 0, 0)
        registers = [
            _number(inspection.verdict, VERDICTS),
            _number(inspection.reason, REASONS),
            _number(inspection.recognised, self._products),
            *map(_clamped, (1000 * ratio, *place)),
        ]
        with self._lock:
            self._triggers -= result.origin == "trigger"
            self._parts[inspection.verdict] += 1
            self._verdict = registers[0]
            if len(self._waiting) == MAX_UNACKNOWLEDGED:
                self._drop_oldest()
                self.lost += 1
            at = result.exposed_at or time.monotonic()
            self._waiting.append(_Waiting(self._parts.total() & 0xFFFF, registers, _packed(inspection.serial), at))

    def read_inputs(self, address: int, count: int) -> list[int]:
        """All of them. `address` and `count` say which the PLC will see."""
        is_ready, now = not self._line.supervisor.faults(), time.monotonic()
        with self._lock:
            if is_ready:
                self._beat = int(now * _BEATS_A_SECOND) & 0xFFFF
            elif self._verdict == _GOOD:
                self._verdict = _NONE  # Else it would come back after the fault, for some other part.
            # While a later part waits, an earlier one's verdict could be taken for its own.
            verdict = _ERROR if not is_ready else _NONE if self._triggers else self._verdict
            expected = _number(self._line.state.expected.task, self._products)
            state = [self._beat, self._parts.total(), verdict, is_ready, self._triggers, len(self._waiting), self.lost]
            counters = [half for verdict in VERDICTS for half in divmod(self._parts[verdict], 0x10000)]
            registers = [*state, expected, self._start, 0, *counters, 0, 0]
            if self._waiting:
                oldest = self._waiting[0]
                registers += [oldest.number, *oldest.registers, _clamped(1000 * (now - oldest.at)), 0, *oldest.serial]
                self._was_read |= address <= _RESULT < address + count
        return [value & 0xFFFF for value in registers] + [0] * (INPUT_REGISTERS - len(registers))

    def write_holding(self, address: int, values: Sequence[int]) -> None:
        """Many PLCs write a whole block at every scan, so a zero or a repeat changes nothing."""
        written, holding = range(address, address + len(values)), self.holding.copy()
        holding[address : written.stop] = values
        changes = {}
        if _PRODUCT in written and (product := holding[_PRODUCT]):
            if product > len(self._products):
                raise EdgeCladError(f"a PLC asked for product {product}, which `products` in [modbus] does not list")
            changes["task"] = self._products[product - 1]
        if _LOT.start in written and (lot := _unpacked(holding[_LOT])):
            changes["lot"] = lot
        if any(getattr(self._line.state.expected, key) != value for key, value in changes.items()):
            self._line.state.change(**changes)
        self.holding = holding
        with self._lock:
            # A number left over from before a restart must not acknowledge a result that nobody has seen.
            if _ACKNOWLEDGE in written and self._was_read and self._waiting[0].number == holding[_ACKNOWLEDGE]:
                self._drop_oldest()

    def write_coils(self, address: int, values: Sequence[int]) -> None:
        """Coil 0 triggers at every write of 1. Coil 1 triggers as it rises, for PLCs that write at every scan."""
        for coil, is_on in enumerate(map(bool, values), start=address):
            if is_on and not self.coils[coil]:
                serial, self.holding[_SERIAL] = _unpacked(self.holding[_SERIAL]), [0] * _TEXT_REGISTERS
                self._line.trigger(Request("trigger", serial=serial))
            self.coils[coil] = is_on and coil == 1

    def _drop_oldest(self) -> None:
        self._waiting.popleft()
        self._was_read = False


def _number(name: str | None, names: Sequence[str]) -> int:
    return _NONE if name is None else names.index(name) + 1 if name in names else _OTHER


def _clamped(value: float) -> int:
    return round(min(max(value, 0), 0xFFFF))


def _packed(text: str | None) -> list[int]:
    data = (text or "").encode("latin-1", "replace")
    return list(struct.unpack(f">{_TEXT_REGISTERS}H", struct.pack(f"{2 * _TEXT_REGISTERS}s", data)))


def _unpacked(registers: Sequence[int]) -> str | None:
    return struct.pack(f">{_TEXT_REGISTERS}H", *registers).partition(b"\0")[0].decode("latin-1").strip() or None

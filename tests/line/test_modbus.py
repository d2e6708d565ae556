"""With `mbpoll`, a client built on libmodbus, as the PLC."""

import re
import shutil
import socket
import subprocess
from contextlib import contextmanager, suppress

import pytest

from edge_clad.line.config import LineConfig, ModbusConfig
from edge_clad.line.outputs.modbus import registers
from edge_clad.line.result import Request
from edge_clad.line.running import running
from edge_clad.line.sources.frames import Frame
from tests.drawn import save_video, unseen
from tests.serving import eventually, free_port

pytestmark = pytest.mark.skipif(not shutil.which("mbpoll"), reason="needs mbpoll")
COILS, INPUTS, HOLDING = 0, 3, 4


class Plc:
    def __init__(self):
        self.port = free_port()

    def ask(self, table, address, *arguments):
        command = f"mbpoll -1 -0 -o 10 -a 1 -p {self.port} -t {table} -r {address}".split()
        return subprocess.run([*command, *map(str, arguments)], capture_output=True, text=True)

    def read(self, address, count=1, table=INPUTS):
        done = self.ask(table, address, "-c", count, "127.0.0.1")
        assert done.returncode == 0, done.stderr
        return [int(value) for value in re.findall(r"^\[\d+\]:\s+(\d+)", done.stdout, re.M)]

    def write(self, address, *values, table=HOLDING):
        return self.ask(table, address, "127.0.0.1", *values).returncode == 0

    def trigger(self):
        (before,) = self.read(1)
        assert self.write(0, 1, table=COILS)
        return eventually(lambda: (now := self.read(1, 2))[0] > before and now)


@contextmanager
def wired(station, tmp_path, **keys):
    plc, video = Plc(), save_video(tmp_path / "gear.avi", [unseen(0)])
    config = LineConfig(modbus=ModbusConfig(port=plc.port, **keys)).with_options([str(video)], [])
    with running(station, config) as line:
        yield line, plc


def test_a_plc_chooses_triggers_reads_and_acknowledges(station, tmp_path):
    with wired(station, tmp_path, products=("board", "gear")) as (line, plc):
        beat, *state = plc.read(0, 4)
        assert state == [0, 0, 1]
        eventually(lambda: plc.read(0) != [beat])
        assert line.upload(Frame(None, unseen(0)), Request("upload")).result().inspection.verdict == "good"
        assert plc.read(1, 2) == [0, 0]

        assert plc.write(10, 0x4131, 0x3200) and plc.write(30, 0x4C37) and plc.write(1, 2)
        assert plc.trigger() == [1, 1] and plc.read(0, table=COILS) == [0]
        assert plc.write(1, 1) and plc.write(1, 0) and not plc.write(1, 3)
        assert plc.trigger() == [2, 2] and plc.read(7) == [1]
        second, first = (each.inspection for each in line.recent.newest_first()[:2])
        assert (first.serial, first.lot, second.serial, second.lot, second.task) == ("A12", "L7", None, "L7", "board")

        assert plc.write(0, 1) and plc.read(5) == [2], "a result that has not been read cannot be acknowledged"
        block = plc.read(0, 46)
        assert block[10:18] == [0, 1, 0, 1, 0, 0, 0, 0] and block[30:33] == [0x4131, 0x3200, 0]
        assert block[20:25] == [1, 1, 0, 2, round(1000 * first.score / first.threshold)]
        assert plc.write(0, 1) and plc.read(20, 2) == [2, 2]
        assert plc.write(0, 1) and plc.read(5) == [1]
        assert plc.write(0, 2) and plc.read(20, 2) == [0, 0]

        assert all(plc.write(1, level, table=COILS) for level in (1, 1, 1, 0, 1))
        eventually(lambda: plc.read(4) == [0])
        assert plc.read(1) == [4]


def test_a_trigger_clears_the_verdict_and_a_fault_stops_the_heartbeat(station, tmp_path, monkeypatch):
    monkeypatch.setattr(registers, "MAX_UNACKNOWLEDGED", 2)
    with wired(station, tmp_path) as (line, plc):
        assert [plc.trigger() for _ in range(3)][-1] == [3, 1]
        assert (plc.read(5, 2), plc.read(20)) == ([2, 1], [2])

        seen, inspect = [], station.inspect
        monkeypatch.setattr(station, "inspect", lambda *given: seen.append(plc.read(1, 2)) or inspect(*given))
        line.trigger(Request("trigger")).result()
        assert seen == [[3, 0]] and plc.read(1, 2) == [4, 1]

        line.camera().close()
        stopped = plc.read(0, 4)
        assert stopped[1:] == [4, 4, 0] and plc.trigger() == [5, 4] and plc.read(0) == stopped[:1]


def test_only_a_listed_address_is_answered(toy, tmp_path):
    def answer(source):
        with socket.create_connection(("127.0.0.1", plc.port), 30, (source, 0)) as link, suppress(ConnectionError):
            link.sendall(bytes.fromhex("0001 0000 0006 01 04 0001 0001"))
            return link.recv(99)

    with wired(toy, tmp_path, plcs=("127.0.0.2",)) as (_, plc):
        assert not answer("127.0.0.1") and answer("127.0.0.2") == bytes.fromhex("0001 0000 0005 01 04 02 0000")

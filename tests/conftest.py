import fcntl
import io
import json
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import Mock

import pytest
from hypothesis import settings

from edge_clad import Station
from edge_clad.cli.app import main
from edge_clad.settings import PRESETS
from tests import belts
from tests.drawn import TINY, photos
from tests.serving import Served
from tests.stored import unpacked

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")

# Parallel runs share the cores, on which torch's idle threads would else spin.
os.environ["OMP_WAIT_POLICY"] = "PASSIVE"


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    """No test may reach the user's station, camera or broker."""
    monkeypatch.setenv("EDGE_CLAD_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("EDGE_CLAD_DEVICE", "pc")
    for name in (
        *(f"EDGE_CLAD_{each}" for each in ("SOURCE", "LINE", "MQTT", "TOKEN", "OPERATOR_TOKEN")),
        "NOTIFY_SOCKET",
    ):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def taught_once(tmp_path_factory, worker_id):
    """Gives the home of a station that is taught once, for all the processes of a run."""
    folder = tmp_path_factory.getbasetemp() if worker_id == "master" else tmp_path_factory.getbasetemp().parent

    def home(name, teach):
        with (folder / f"{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            teach(Station.open(folder / name))
        return folder / name

    return home


@pytest.fixture(scope="session")
def learned_home(taught_once):
    def teach(station):
        for design, name in list(enumerate(("gear", "board")))[len(station.status(prove=False).tasks) :]:
            station.learn(name, photos(design, 20), preset="fast")

    return taught_once("learned", teach)


@pytest.fixture(scope="session")
def belt_home(taught_once):
    return taught_once("belts", belts.teach)


@pytest.fixture
def belt_station(belt_home, tmp_path):
    """A copy of a station that finds a gear and a board on a belt, and judges `fixed` as a whole frame."""
    return Station.open(shutil.copytree(belt_home, tmp_path / "home"))


@pytest.fixture
def station(learned_home, tmp_path):
    """A copy of a station that has properly learned a gear and then a board."""
    return Station.open(shutil.copytree(learned_home, tmp_path / "home"))


@pytest.fixture(scope="session")
def tiny_home(tmp_path_factory):
    station = Station.open(tmp_path_factory.mktemp("tiny"))
    station.learn("gear", photos(0, 6), settings=TINY)
    return station.home


@pytest.fixture
def tiny(tiny_home, tmp_path):
    """A copy of a station that knows a gear, finds little, and learns in a second."""
    return Station.open(shutil.copytree(tiny_home, tmp_path / "home"))


@pytest.fixture(scope="session")
def tiny_frames_home(tmp_path_factory):
    station = Station.open(tmp_path_factory.mktemp("tiny"))
    station.learn("gear", photos(0, 6), locate="off", settings=TINY)
    return station.home


@pytest.fixture
def tiny_frames(tiny_frames_home, tmp_path):
    """As `tiny`, but it judges whole frames."""
    return Station.open(shutil.copytree(tiny_frames_home, tmp_path / "home"))


@pytest.fixture(scope="session")
def real_photos():
    folder = Path(__file__).parents[2] / "shared/data"
    if not folder.is_dir():
        pytest.skip("the real photos are not here")
    return folder


@pytest.fixture
def run(tmp_path):
    def run(*arguments, answer="", python=()):
        command = [sys.executable, *python, "-m", "edge_clad", *arguments]
        return subprocess.run(command, cwd=tmp_path, input=answer, capture_output=True, text=True)

    return run


@pytest.fixture
def run_here(tmp_path, monkeypatch, capsys):
    """As `run`, but in this process, which has paid for its imports already."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("edge_clad.cli.app.gc", Mock())
    monkeypatch.setenv("PYDANTIC_DISABLE_PLUGINS", "1")

    def run_here(*arguments, answer=""):
        monkeypatch.setattr(sys, "argv", ["edge-clad", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.StringIO(answer))
        with pytest.raises(SystemExit) as ended:
            main()
        return subprocess.CompletedProcess(arguments, ended.value.code, *capsys.readouterr())

    return run_here


@pytest.fixture
def brief_presets(monkeypatch):
    """The feature presets with next to no training, which is enough for plain drawn defects."""
    for name in ("fast", "balanced"):
        monkeypatch.setitem(
            PRESETS, name, PRESETS[name].changed({"steps": 12, "drawn_defects": 6, "outliner_steps": 4})
        )


@pytest.fixture
def toy(tmp_path):
    """A station of 300 kB, on a random backbone, for tests of storage."""
    return unpacked("station-1-features", tmp_path / "home")


@pytest.fixture
def device(tmp_path):
    """Writes a profile's file."""

    def write(**keys):
        path = tmp_path / "line-1.toml"
        path.write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items()))
        return path

    return write


@pytest.fixture
def serve(tmp_path):
    """Starts `edge-clad serve` on a free port of loopback."""
    with ExitStack() as stack:
        yield lambda *options, **environment: stack.enter_context(Served(tmp_path, options, environment))

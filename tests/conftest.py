import shutil
from pathlib import Path

import pytest
from hypothesis import settings

from edge_clad import Station
from tests.drawn import TINY, photos

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    """No test may reach the user's station."""
    monkeypatch.setenv("EDGE_CLAD_HOME", str(tmp_path / "home"))


@pytest.fixture(scope="session")
def learned_home(tmp_path_factory):
    station = Station.open(tmp_path_factory.mktemp("learned"))
    for design, name in enumerate(("gear", "board")):
        station.learn(name, photos(design, 40), preset="fast", settings={"steps": 500, "drawn_defects": 160})
    return station.home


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
def real_photos():
    folder = Path(__file__).parents[2] / "shared/data"
    if not folder.is_dir():
        pytest.skip("the real photos are not here")
    return folder

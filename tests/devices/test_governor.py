import pytest

from edge_clad import BudgetError, Station
from edge_clad.devices import governor
from edge_clad.learning import plan
from tests.drawn import photos


@pytest.fixture
def zone(tmp_path, monkeypatch):
    monkeypatch.setattr(governor, "_ZONES", tmp_path)
    monkeypatch.setattr(governor, "_PAUSE_S", 0)

    def write(number, kind, reading):
        (folder := tmp_path / f"thermal_zone{number}").mkdir(exist_ok=True)
        (folder / "type").write_text(kind)
        (folder / "temp").write_text(reading)

    return write


def test_the_hottest_real_zone_counts(zone):
    assert governor.temperature_c() is None
    for number, each in enumerate(
        [("cpu-thermal", "51000\n"), ("gpu-thermal", "63500\n"), ("cv0", "99000"), ("soc", "")]
    ):
        zone(number, *each)
    assert governor.temperature_c() == 63.5


def test_learning_pauses_until_the_board_has_cooled(tiny, zone, device):
    zone(0, "cpu-thermal", "82000")
    cooling, stages = iter(("79000", "76000", "72000")), []

    def progress(stage, done, total):
        stages.append(stage)
        if stage.startswith("Too hot"):
            zone(0, "cpu-thermal", next(cooling, "60000"))

    Station.open(device=device(max_temperature_c=78)).learn("board", photos(1, 5), progress=progress)
    assert stages[:6] == ["Finding the part", *["Too hot: cooling to 73 C"] * 4, "Finding the part"]


def test_a_learn_that_outgrows_its_plan_is_stopped_and_changes_nothing(tiny, monkeypatch):
    before = tiny.status()
    monkeypatch.setattr(governor, "resident_bytes", lambda: 10**15)
    monkeypatch.setattr(plan, "resident_bytes", lambda: 0)
    with pytest.raises(BudgetError, match="nothing was stored"):
        tiny.learn("board", photos(1, 5))
    assert tiny.status() == before

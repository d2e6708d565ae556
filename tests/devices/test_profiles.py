import pytest

from edge_clad import EdgeCladError, Station
from edge_clad.devices import profiles
from edge_clad.devices.profiles import load_profile
from tests.drawn import TINY, photos


@pytest.fixture
def board(tmp_path, monkeypatch):
    monkeypatch.delenv("EDGE_CLAD_DEVICE")
    monkeypatch.setattr(profiles, "_DEVICE_TREE_MODEL", tmp_path / "model")
    return lambda model: (tmp_path / "model").write_text(model + "\0")


@pytest.mark.parametrize(
    ("model", "name"),
    [
        ("Raspberry Pi Zero 2 W Rev 1.0", "pi-zero-2w"),
        ("Raspberry Pi 4 Model B Rev 1.5", "pi4"),
        ("Raspberry Pi Compute Module 4 Rev 1.0", "pi4"),
        ("Raspberry Pi 5 Model B Rev 1.0", "pi5"),
        ("NVIDIA Jetson Orin Nano Engineering Reference Developer Kit Super", "jetson-orin-nano"),
        ("Radxa ROCK 5B", "pc"),
    ],
)
def test_the_board_is_detected(board, model, name):
    assert load_profile().name == "pc"
    board(model)
    assert load_profile().name == name


def test_a_file_changes_the_detected_board_or_the_one_it_names(board, device):
    board("Raspberry Pi 4 Model B")
    assert (load_profile(device(ram_budget="1.5 GiB")).ram_budget, load_profile(device()).preset) == (3 * 2**29, "fast")
    assert load_profile(device(base="jetson-orin-nano")).providers == ("tensorrt", "cuda", "cpu")


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"ram_budgte": 1}, r"line-1.toml: .*'ram_budgte'.*'ram_budget'"),
        ({"providers": ["cdua"]}, "'cdua'.*'cuda'"),
        ({"ram_budget": "lots"}, "'lots' is not a size"),
        ({"base": "pi6"}, "pi4, pi5"),
        ({"mqtt": ["secret"]}, "mqtt cannot be that"),
    ],
)
def test_a_mistake_in_a_profile_is_named(device, keys, words):
    with pytest.raises(EdgeCladError, match=words):
        load_profile(device(**keys))


def test_a_new_station_takes_its_devices_preset_and_budget_and_then_keeps_its_own(device):
    Station.open(device=device(preset="fast", replay_budget="1 MB")).learn("gear", photos(0, 5), settings=TINY)
    station = Station.open(device=device(preset="accurate", replay_budget="2 MB"))
    station.learn("board", photos(1, 5))
    assert (station.status().preset, station.status().replay.budget_bytes) == ("fast", 1_000_000)


def test_a_board_that_only_inspects_says_what_to_do():
    with pytest.raises(EdgeCladError, match="export and import"):
        Station.open(device="pi-zero-2w").learn("gear", photos(0, 5))

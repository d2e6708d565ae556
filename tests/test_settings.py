from pathlib import Path

import pytest

from edge_clad import EdgeCladError
from edge_clad.settings import Settings, read_config

SHIPPED = Path(__file__).parents[1] / "firmware_configs"
CONFIGS = sorted(set(SHIPPED.glob("*.toml")) - {SHIPPED / "conveyor.toml"})  # That one describes a line.


def test_a_mistyped_setting_is_named_with_the_nearest():
    with pytest.raises(EdgeCladError, match=r"'stepz'.*'steps'"):
        Settings().changed({"stepz": 3})


def test_a_bad_value_is_named():
    with pytest.raises(EdgeCladError, match="side_px cannot be 300"):
        Settings().changed({"side_px": 300})


@pytest.mark.parametrize("changes", [{"selection": "gss"}, {"replay_images": 0}])
def test_what_a_strategy_cannot_honour_is_refused(changes):
    with pytest.raises(EdgeCladError, match="strategy gdumb"):
        Settings().changed({"strategy": "gdumb"} | changes)


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: path.name)
def test_shipped_configs_load_also_as_windows_saves_them(path, tmp_path):
    copy = tmp_path / path.name
    copy.write_bytes(path.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    assert Settings().changed(read_config(copy)) == Settings().changed(read_config(path)) != Settings()

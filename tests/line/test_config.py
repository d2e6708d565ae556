import re
from pathlib import Path

import pytest

from edge_clad.errors import EdgeCladError
from edge_clad.line.config import CameraConfig, GpioConfig, LineConfig, ModbusConfig, load_line_config
from edge_clad.line.state import LineState

ROOT = Path(__file__).parents[2]


def test_every_key_is_documented_and_the_examples_load(tmp_path):
    pages = "".join((ROOT / f"docs/{name}.md").read_text() for name in ("line", "plc", "gpio", "conveyor"))
    keys = [key for table in (LineConfig, CameraConfig, ModbusConfig, GpioConfig) for key in table.model_fields]
    assert [key for key in keys if not re.search(rf"`\[?{key}[`\].]", pages)] == []
    example = (ROOT / "firmware_configs/conveyor.toml").read_text()
    for text in (*re.findall(r"```toml\n(.*?)```", pages, re.S), example):
        (tmp_path / "line.toml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
        (config := load_line_config(tmp_path / "line.toml")).check()
    assert config.cameras and config.modbus and config.gpio


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("# track = true", "sets nothing"),
        ("[gpoi]", "the nearest is 'gpio'"),
        ("[gpio]\nreject_pin = 4", "needs delay_ms"),
        ("[gpio]\ntrigger_pin = 4\nheartbeat_pin = 4", "no pin may serve twice"),
        ("[gpio]\ntrigger_pin = true", "in [gpio], trigger_pin cannot be True"),
        ("modbus = 502", "under the heading [modbus]"),
        ("[modbus]\nhost = '0.0.0.0'", "the address of each PLC"),
        ("[modbus]\nplcs = ['plc.local']", "plcs cannot be 'plc.local'"),
        ("[[cameras]]\nsource = 'rtsp://user:hunter2@camera'", "such as [cameras.top]"),
        ("[cameras.top]\nsource = ['rtsp://user:hunter2@camera']", "source cannot be that"),
        ("[cameras.'a b']", "cannot be named"),
        ("track = true\n[cameras.top]\n[gpio]\ntrigger_pin = 4", "pulsed twice"),
        ("every_s = 1", "needs a --source"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, words):
    (tmp_path / "line.toml").write_text(text)
    with pytest.raises(EdgeCladError, match=re.escape(words)) as refusal:
        load_line_config(tmp_path / "line.toml").check()
    assert "hunter2" not in str(refusal.value)


def test_no_source_or_product_replaces_another():
    config = LineConfig().with_options(["0", "gstreamer:a b=c", "side=rtsp://x?y=z"], ["a=b", "side=lid"])
    sources = {name: camera.source for name, camera in config.cameras.items()}
    assert sources == {"camera": "0", "camera-2": "gstreamer:a b=c", "side": "rtsp://x?y=z"}
    assert config.expectations() == {"task": "a=b", "camera_tasks": {"side": "lid"}}
    for sources, tasks in ((["a=0", "a=1"], []), ([], ["gear", "board"])):
        with pytest.raises(EdgeCladError):
            LineConfig().with_options(sources, tasks)


def test_modbus_listens_on_loopback_unless_told_otherwise():
    assert LineConfig().with_modbus("502", []).modbus == ModbusConfig(host="127.0.0.1", port=502)
    assert LineConfig().with_modbus("[::]:502", ["::1"]).modbus == ModbusConfig(host="::", port=502, plcs=["::1"])


def test_a_choice_outlasts_a_restart_unless_the_start_names_a_product(tmp_path):
    def start(*tasks):
        return LineState(tmp_path, LineConfig().with_options([], tasks).expectations())

    start().change(task="gear", lot="L7")
    assert [(each.task, each.lot) for each in (start().expected, start("board").expected, start().expected)] == [
        ("gear", "L7"),
        ("board", "L7"),
        (None, "L7"),
    ]
    (tmp_path / "line.json").write_bytes(b"\0" * 9)
    with pytest.raises(EdgeCladError, match="damaged"):
        start()

"""Through libgpiod's real Python bindings, with a stand-in for the kernel."""

import json
import signal

import psutil
import pytest
from gpiod.line import Bias, Edge

from edge_clad.devices.pins import Ejector
from tests.drawn import png, save_video, unseen
from tests.line.wiring import PINS, Wiring
from tests.serving import eventually


def pulses(*parts, alive_until=9, unseen=None):
    """When each output is on, in hundredths of a second. A part is its time, its verdict and when that comes."""
    ejector, on = Ejector(delay_s=100, pulse_s=5), {"pass": [], "reject": [], "heartbeat": []}
    ejector.alive_until = 100 * alive_until
    for key, (at, _, _) in enumerate(parts):
        ejector.add(key, at)
    if unseen:
        ejector.add_unseen(*unseen)
    for now in range(300):
        for key, (_, passes, judged_at) in enumerate(parts):
            if judged_at == now:
                ejector.judge(key, passes, now)
        for name, is_on in ejector.levels(now).items():
            on[name] += [now] * is_on
    return on["pass"], on["reject"], ejector.late


def test_several_parts_are_on_their_way_and_each_gets_its_own_pulse():
    passed, rejected, late = pulses((0, True, 30), (10, False, 40), (20, True, 50), (30, None, 60))
    assert (passed, rejected, late) == ([*range(100, 105), *range(120, 125)], [*range(110, 115)], 0)


def test_a_late_verdict_is_a_reject_on_time():
    assert pulses((0, True, 101)) == ([], [*range(100, 105)], 1)


def test_a_station_that_cannot_inspect_passes_nothing():
    assert pulses((0, True, 10), alive_until=0.5) == ([], [*range(100, 105)], 0)


@pytest.mark.parametrize("bad_at", [7, 10, 13])
def test_a_good_part_beside_a_bad_one_opens_no_gate(bad_at):
    assert pulses((10, True, 20), (bad_at, False, 20)) == ([], [*range(100 + bad_at, 105 + bad_at)], 0)


def test_all_of_a_stretch_of_belt_that_nobody_saw_is_rejected():
    parts = (0, True, 30), (20, True, 50), (30, False, 60), (70, True, 90)
    assert pulses(*parts, unseen=(10, 60)) == ([*range(100, 105), *range(170, 175)], [*range(110, 160)], 0)


@pytest.fixture
def wiring(tmp_path):
    wiring = Wiring(tmp_path / "chip")
    keys = PINS | {"chip": "chip", "delay_ms": 2000, "pulse_ms": 300, "max_trigger_lag_ms": 1500}
    table = "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
    (tmp_path / "line.toml").write_text(f"[gpio]\n{table}")
    return wiring


def test_only_a_good_part_of_a_live_station_gets_a_pass_pulse(station, serve, wiring, tmp_path):
    save_video(tmp_path / "gear.avi", [unseen(0)])
    server = serve("--line", "line.toml", "--source", "gear.avi", **wiring.environment)
    trigger = json.loads((wiring.folder / "pins").read_text())["17"]
    assert [trigger[key] for key in ("debounce_period", "edge_detection", "bias")] == [
        5000,
        Edge.RISING.value,
        Bias.PULL_DOWN.value,
    ]
    assert server.inspect(png(unseen(0)))["verdict"] == "good"
    noticed_late, good_at = wiring.trigger(ago_s=1.6), wiring.trigger()
    eventually(lambda: wiring.rises("pass"))
    results = server.get("/results").json()
    assert [each["verdict"] for each in results] == ["good", "error", "good"] and "max_trigger_lag" in results[1][
        "error"
    ]
    (passed,), (rejected,) = wiring.rises("pass"), wiring.rises("reject")
    assert noticed_late + 2 <= rejected < good_at + 2 <= passed and len(wiring.rises("heartbeat")) > 1

    (pins,) = (each for each in psutil.Process(server.process.pid).children() if "pins" in "".join(each.cmdline()))
    server.process.send_signal(signal.SIGSTOP)
    wiring.trigger()
    eventually(lambda: len(wiring.rises("reject")) == 2)
    assert wiring.changes("heartbeat")[-1][0] < wiring.rises("reject")[-1]
    server.process.send_signal(signal.SIGCONT)

    assert server.post("/trigger").json()["verdict"] == "good"
    server.process.kill()
    eventually(lambda: not pins.is_running() or pins.status() == psutil.STATUS_ZOMBIE)
    assert (len(wiring.rises("pass")), len(wiring.rises("reject"))) == (1, 3)
    assert [wiring.changes(output)[-1][1] for output in ("pass", "reject", "heartbeat")] == [0, 0, 0]


def test_an_output_is_pulsed_for_commissioning(run, wiring, monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONPATH", wiring.environment["PYTHONPATH"])
    with (tmp_path / "line.toml").open("a") as file:
        file.write("outputs_active_low = true\n")
    done = run("pulse", "reject", "--line", "line.toml")
    assert done.stdout == "pulsed reject on pin 23 for 300 ms, and the trigger is off\n"
    assert [[level for _, level in wiring.changes(output)] for output in ("pass", "reject")] == [[1], [1, 0, 1]]


def test_a_missing_chip_is_one_clear_line_from_the_real_library(toy, run, tmp_path):
    (tmp_path / "line.toml").write_text("[gpio]\nchip = 'no-such-chip'\nheartbeat_pin = 4\n")
    done = run("serve", "--port", "0", "--line", "line.toml")
    assert done.returncode == 2 and done.stderr.startswith("error: cannot take the pins 4 of no-such-chip: No such")

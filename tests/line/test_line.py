import threading

import pytest
from starlette.testclient import TestClient

from edge_clad.line.config import LineConfig
from edge_clad.line.jobs import Jobs
from edge_clad.line.line import MAX_WAITING
from edge_clad.line.outputs import OutputHealth
from edge_clad.line.result import Request
from edge_clad.line.running import running
from edge_clad.line.shots import Shot
from edge_clad.line.sources.frames import Frame
from edge_clad.results import Inspection
from edge_clad.server.access import Tokens
from edge_clad.server.app import build_app
from edge_clad.server.inspecting import inspecting_routes
from tests.drawn import save_video, unseen
from tests.serving import eventually


class Listener(list):
    publish, health = list.append, OutputHealth

    def start(self, line):
        self.clear()

    def stop(self):
        self.append("stopped")


def test_a_hang_is_a_fault_and_every_trigger_still_gets_its_result_in_order(toy, tmp_path):
    config = LineConfig(hang_s=0.05).with_options([str(save_video(tmp_path / "gear.avi", [unseen(0)]))], [])
    heard, released = Listener(), threading.Event()
    with running(toy, config, [heard]) as line:
        line.submit([Shot(None, lambda: released.wait() and Frame(None, b""))], Request("unasked"))
        eventually(lambda: line.supervisor.faults() == ["an inspection has taken over 0.05 s"])
        for _ in range(MAX_WAITING):
            line.upload(Frame(None, b""), Request("upload"))
        refusal = TestClient(build_app([inspecting_routes(line, None)], Tokens()), "http://localhost").post("/inspect")
        for number in range(MAX_WAITING + 2):
            line.trigger(Request("trigger", trigger=number))
        released.set()
    assert (refusal.status_code, refusal.json()["verdict"], refusal.headers["retry-after"]) == (503, "error", "1")
    triggered = [each for each in heard[:-1] if each.origin == "trigger"]
    assert [each.trigger for each in triggered] == [*range(MAX_WAITING + 2)] and heard[-1] == "stopped"
    assert ["waiting" in (each.inspection.error or "") for each in triggered] == [False] * MAX_WAITING + [True] * 2


def test_a_missing_view_is_an_error_and_a_fault(tiny, tmp_path):
    sources = [str(save_video(tmp_path / "gear.avi", [unseen(0)])), "side=/dev/no-such-camera"]
    with running(tiny, LineConfig().with_options(sources, [])) as line:
        result = line.trigger(Request("trigger")).result()
        assert [view.inspection.verdict for view in (result, *result.views)] == ["error", "good", "error"]
        assert result.camera == "side" and line.supervisor.faults() == ["side: /dev/no-such-camera does not open"]


def test_an_empty_belt_is_a_reject_only_if_a_trigger_asked(toy, monkeypatch):
    monkeypatch.setattr(toy, "inspect", lambda *_: Inspection("unknown", reason="empty"))
    with running(toy, LineConfig(), [heard := Listener()]) as line:
        for origin in ("unasked", "trigger", "unasked", "unasked"):
            line.submit([Shot.of(Frame(None, unseen(0)))], Request(origin)).result()
        assert [each.origin for each in heard] == ["trigger"] and line.counts.as_dict()["total"] == 1
        assert [each.origin for each in line.recent.newest_first()] == ["unasked", "trigger"]


@pytest.mark.parametrize("reasons", [("empty", "empty"), (None, "empty"), ("empty", None)])
def test_a_part_that_only_one_camera_sees_is_a_reject_though_nobody_asked(toy, monkeypatch, reasons):
    views = (Inspection("unknown" if reason else "good", reason=reason) for reason in reasons)
    monkeypatch.setattr(toy, "inspect", lambda *_: next(views))
    with running(toy, LineConfig(), [heard := Listener()]) as line:
        line.submit([Shot.of(Frame(None, unseen(0)), name) for name in ("top", "side")], Request("unasked")).result()
        assert [each.inspection.verdict for each in heard] == ["unknown"] * (None in reasons)


def test_a_camera_is_inspected_unasked_at_intervals(toy, tmp_path):
    config = LineConfig(every_s=0).with_options([str(save_video(tmp_path / "gear.avi", [unseen(0)]))], [])
    with running(toy, config, [heard := Listener()]):
        eventually(lambda: len(heard) > 2)
    assert {each.origin for each in heard[:-1]} == {"unasked"} and heard[0].exposed_at < heard[1].exposed_at


@pytest.mark.parametrize(("ending", "after_restart"), [(Jobs.cancel, None), (Jobs.close, "lost")])
def test_a_job_that_a_restart_cuts_short_is_known_to_be_lost(toy, ending, after_restart):
    def gather_for_ever(_, progress):
        eventually(lambda: progress("Taking photos", 1, 2))

    job = (jobs := Jobs(toy, 0)).start("learn", "nut", gather_for_ever)
    eventually(lambda: jobs.latest.fraction)
    ending(jobs)
    found = Jobs(toy, 0).latest
    assert (found and (found.state, found.id, found.task)) == (after_restart and (after_restart, job.id, "nut"))

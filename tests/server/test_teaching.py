import base64
import time

import numpy as np
import pytest

from edge_clad.imaging.files import read_image
from edge_clad.parts.drawn_belt import Belt, drawn_cutout
from tests.drawn import corner_mask, photos, png, save_video, unseen
from tests.serving import eventually


def uploads(images, field="photos"):
    return [(field, (f"../part {index}.png", png(image))) for index, image in enumerate(images)]


def test_inspection_goes_on_during_a_learn_and_then_knows_the_product(tiny, serve):
    server = serve()
    assert server.post("/learn?task=board", files=uploads([*photos(1, 10), unseen(0)])).status_code == 202
    assert server.post("/learn?task=other", files=uploads(photos(1, 5))).status_code == 503
    stages, verdicts = set(), set()
    while (job := server.get("/job").json())["state"] == "running":
        stages.add(job["stage"])
        verdicts.add(server.inspect(png(unseen(0)))["task"])
        time.sleep(0.1)  # Learning gets only the time that inspection leaves.
    assert (job["state"], job["result"]["left_out"], verdicts) == ("done", ["../part 10.png"], {"gear"})
    assert len(stages) > 1 and server.inspect(png(unseen(1)))["task"] == "board"


def test_the_server_follows_what_another_process_learns(tiny, serve):
    server = serve()
    assert server.inspect(png(unseen(1)))["task"] is None
    tiny.learn("board", photos(1, 5))
    assert server.inspect(png(unseen(1)))["task"] == "board"


def test_a_job_that_fails_or_is_cancelled_changes_nothing(tiny, serve, tmp_path):
    save_video(tmp_path / "belt.avi", photos(1, 37))
    server, before = serve("--source", "belt.avi"), tiny.status()
    server.post("/learn?task=board", files=[*uploads(photos(1, 5)), ("photos", ("notes.png", b"text"))])
    assert server.finished_job()["error"] == "notes.png is truncated, damaged or not an image"
    for interval_s in (600, 0):
        server.post(f"/learn?task=board&frames=9&interval_s={interval_s}")
        eventually(lambda: server.get("/job").json()["stage"] == "Taking photos")
        assert server.delete("/job").json()["state"] == "cancelled"
    assert tiny.status() == before
    server.post("/learn?task=board&frames=12&interval_s=0")
    assert server.finished_job()["result"]["task"]["name"] == "board"


def test_a_preview_and_a_learn_take_the_empty_scene_and_bad_parts(tiny, serve):
    server, rng, belt = serve(), np.random.default_rng(0), Belt("green", 300, 400)
    good, bad = ([belt.still([drawn_cutout(1, rng, flaw, 200)], rng) for _ in range(8)] for flaw in (None, "stain"))
    files = [*uploads(good), *uploads([belt.still([], rng)], "empty")]
    preview = server.post("/preview", files=files).json()
    assert "found on its background" in preview["finding"]
    assert read_image(base64.b64decode(preview["sheet"].partition(",")[2])).size
    assert "notes.png" in server.post("/preview", files=[*files, ("empty", ("notes.png", b"text"))]).json()["error"]
    assert "no form field 'bad'" in server.post("/learn?task=board", files=[*files, *uploads(bad, "bad")]).text
    server.post("/learn?task=board&locate=on", files=[*files, *uploads(bad[:2], "defects")])
    lesson = server.finished_job()["result"]
    assert (lesson["photos_used"], lesson["task"]["confirmed_defects"], bool(lesson["task"]["located"])) == (8, 2, True)


def test_corrections_masks_thresholds_and_rollback(tiny, serve):
    server = serve()
    result = server.inspect(png(unseen(0, "stain")))
    server.post("/correct", params={"task": "gear", "as": "defect", "result": result["id"]})
    assert (job := server.finished_job())["change"] == server.get("/rollback").json()["id"]
    assert server.get("/history").json()["results"][0]["corrected"] == "defect"
    score = server.inspect(png(unseen(0, "stain")))["score"]
    assert server.get("/products/scores?task=gear").json()["defects"] == [pytest.approx(score, rel=1e-3)]
    server.put("/products/ignore?task=gear", content=png(corner_mask()))
    assert server.patch("/products", json={"task": "gear", "threshold": 0.5}).json()["tasks"][0]["threshold"] == 0.5
    change = server.get("/rollback").json()
    assert "threshold" in change["what"] and server.post("/rollback", params={"id": job["change"]}).status_code == 409
    undone = server.post("/rollback", params={"id": change["id"]}).json()
    assert undone["undone"] == change and undone["tasks"][0]["threshold"] > 0.5 and undone["tasks"][0]["has_mask"]
    server.patch("/products", json={"task": "gear", "threshold": 0.5})
    assert server.patch("/products", json={"task": "gear", "threshold": "auto"}).json()["tasks"] == undone["tasks"]
    assert server.patch("/products", json={"budget": 1}).status_code == 400
    assert "Warning" not in server.errors()

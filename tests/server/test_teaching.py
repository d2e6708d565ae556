import base64
import time

import numpy as np
import pytest

from edge_clad.imaging.files import read_image
from edge_clad.parts.drawn_belt import Belt, drawn_cutout
from tests.drawn import corner_mask, photos, png, save_video, unseen
from tests.serving import EAGER, eventually


def uploads(images, field="photos"):
    return [(field, (f"../part {index}.png", png(image))) for index, image in enumerate(images)]


def test_a_job_that_fails_or_is_cancelled_changes_nothing(tiny, serve, tmp_path):
    save_video(tmp_path / "belt.avi", photos(1, 5))
    server, before = serve("--source", "belt.avi", *EAGER), tiny.status()
    server.post("/learn?task=board", files=[*uploads(photos(1, 5)), ("photos", ("notes.png", b"text"))])
    assert server.finished_job()["error"] == "notes.png is truncated, damaged or not an image"
    for interval_s, taken in ((600, 1), (0, 5)):  # While it waits for a photo, and once its process has been started.
        server.post(f"/learn?task=board&frames=5&interval_s={interval_s}")
        eventually(lambda taken=taken: (job := server.get("/job").json())["done"] == taken or job["fraction"] > 0.15)
        assert server.delete("/job").json()["state"] == "cancelled"
    assert tiny.status() == before


def test_inspection_goes_on_during_a_learn_that_takes_the_empty_scene_and_bad_parts(tiny, serve):
    server, rng, belt = serve(*EAGER), np.random.default_rng(0), Belt("green", 300, 400)
    good, bad = ([belt.still([drawn_cutout(1, rng, flaw, 200)], rng) for _ in range(8)] for flaw in (None, "stain"))
    files = [*uploads(good), *uploads([belt.still([], rng)], "empty")]
    preview = server.post("/preview", files=files).json()
    assert "found on its background" in preview["finding"]
    assert read_image(base64.b64decode(preview["sheet"].partition(",")[2])).size
    assert "notes.png" in server.post("/preview", files=[*files, ("empty", ("notes.png", b"text"))]).json()["error"]
    assert "no form field 'bad'" in server.post("/learn?task=board", files=[*files, *uploads(bad, "bad")]).text
    assert server.inspect(png(good[0]))["task"] is None

    stray = ("photos", ("../stray.png", png(belt.still([drawn_cutout(0, rng, None, 120)], rng))))
    assert server.post("/learn?task=board&locate=on", files=[*files, stray, *uploads(bad[:2], "defects")]).is_success
    assert server.post("/learn?task=other", files=files).status_code == 503
    stages, verdicts = set(), set()
    while (job := server.get("/job").json())["state"] == "running":
        stages.add(job["stage"])
        verdicts.add(server.inspect(png(unseen(0)))["task"])
        time.sleep(0.2)
    lesson = job["result"]
    assert (lesson["photos_used"], lesson["task"]["confirmed_defects"], bool(lesson["task"]["located"])) == (8, 2, True)
    assert (lesson["left_out"], verdicts) == (["../stray.png"], {"gear"}) and len(stages) > 1
    assert server.inspect(png(good[0]))["task"] == "board"


def test_corrections_masks_thresholds_and_rollback(tiny, serve):
    server = serve(*EAGER)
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
    assert server.patch("/products", json={"limit": "90MB"}).is_success
    assert server.get("/storage").json()["limit_bytes"] == 90e6 > server.get("/history/usage").json()["budget_bytes"]
    assert server.get("/history/changes").json()[0]["summary"].endswith("limit on storage from none to 90.0 MB.")
    assert "Warning" not in server.errors()

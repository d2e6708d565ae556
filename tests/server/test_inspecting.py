import base64
import io
import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from edge_clad.imaging.files import encode_image, read_image
from tests.drawn import photos, png, save, save_video, unseen
from tests.serving import eventually
from tests.storage.test_database import sql


def test_inspect_answers_the_commands_object(station, serve, run, tmp_path):
    server, photo = serve(), save(tmp_path / "part.png", unseen(0, "stain")[:480])
    printed = json.loads(run("inspect", "part.png", "--json").stdout)
    answer = server.inspect(photo.read_bytes(), map=True, overlay=True)
    assert answer.keys() >= printed.keys()
    assert all(answer[key] == printed[key] for key in ("task", "verdict", "score", "threshold", "regions"))
    anomaly_map, overlay = (base64.b64decode(answer[key].partition(",")[2]) for key in ("map", "overlay"))
    assert np.array_equal(np.load(io.BytesIO(anomaly_map)), station.inspect(photo).anomaly_map)
    assert read_image(overlay).shape == (480, 512, 3)
    assert server.inspect(photo.read_bytes()).keys() | {"overlay"} == set(
        server.get("/openapi.json").json()["components"]["schemas"]["ResultObject"]["properties"]
    )


def test_a_good_part_on_the_wrong_line_is_rejected_and_logged_with_its_picture(station, serve):
    server = serve("--task", "gear")
    answers = [server.inspect(png(unseen(1))), server.inspect(png(unseen(1)), task="board")]
    assert [answer["verdict"] for answer in answers] == ["defect", "good"]
    server.stop()
    logged = [json.loads(line) for line in next(station.home.glob("log/*.jsonl")).read_text().splitlines()]
    assert [line["id"] for line in logged] == [answer["id"] for answer in answers] and logged[1]["picture"] is None
    assert np.abs(read_image(station.home / "log" / logged[0]["picture"]) - unseen(1).astype(int)).mean() < 4
    again = serve()
    assert read_image(again.get(f"/results/{answers[0]['id']}/overlay?px=160").content).shape == (160, 160, 3)
    assert again.inspect(b"")["id"] > answers[1]["id"]


def test_whatever_goes_wrong_the_verdict_is_error(toy, serve):
    server = serve()
    answers = {
        "is empty": server.post("/inspect"),
        "truncated": server.post("/inspect", content=png(unseen(0))[:5000]),
        "no task 'nut'": server.post("/inspect?task=nut", content=png(unseen(0))),
        "--data-binary": server.post("/inspect", files={"image": png(unseen(0))}),
        "map: Input should be": server.post("/inspect?map=perhaps"),
        "no camera": server.post("/trigger"),
        "no query key 'product'": server.post("/inspect?product=nut", content=png(unseen(0))),
        "'task' is given twice": server.post("/inspect?task=nut&task=gear", content=png(unseen(0))),
        "in the query": server.post("/trigger", json={"task": "nut"}),
        "at most 200": server.post("/trigger", params={"serial": "1" * 201}),
    }
    for words, answer in answers.items():
        assert answer.status_code >= 400 and answer.json()["verdict"] == "error" and words in answer.json()["error"]
    for path, methods in server.get("/openapi.json").json()["paths"].items():
        for method in methods:
            answer = server.request(method, path.format(id=1, picture="image"), params={"tsak": "gear"})
            assert "no query key 'tsak'" in answer.json()["error"], (method, path)


def test_a_damaged_station_says_so(toy, serve):
    server = serve()
    assert server.get("/health").json()["provider"] == "cpu"
    sql(toy, "UPDATE manifest SET crc32 = 0")
    assert (server.get("/health").status_code, server.inspect(png(unseen(0)))["verdict"]) == (503, "error")
    assert "edge_clad_healthy 0.0" in server.get("/metrics").text


def test_a_flood_is_refused_in_part_and_the_rest_answered(station, serve):
    server, body = serve(), png(np.tile(unseen(0)[:64, :64], (48, 48, 1)) // 32 * 32)
    with ThreadPoolExecutor(48) as pool:
        answers = list(pool.map(lambda _: server.post("/inspect", content=body), range(48)))
    assert {answer.status_code for answer in answers} == {200, 503}
    assert server.inspect(png(unseen(0)))["verdict"] == "good"


def test_a_hostile_name_stays_text_in_metrics_and_paths(tiny, serve):
    name = 'a/../"b" <i>{x}\\ é'
    tiny.learn(name, photos(1, 5))
    server = serve()
    server.inspect(png(unseen(0)), task=name)
    samples = [
        each for family in text_string_to_metric_families(server.get("/metrics").text) for each in family.samples
    ]
    assert [(each.labels, each.value) for each in samples if each.name == "edge_clad_results_total"] == [
        ({"task": name, "verdict": "defect"}, 1)
    ]
    eventually(lambda: list(tiny.home.glob("log/*.jpg")))
    assert [task["name"] for task in server.delete("/products", params={"task": name}).json()["tasks"]] == ["gear"]
    assert not list(tiny.home.glob("log/*.jpg")) and server.get("/results").json() == []


def test_a_camera_is_inspected_on_a_trigger_or_unasked(tiny, serve, tmp_path):
    save_video(tmp_path / "belt.avi", photos(0, 3))
    triggered, running = serve("--source", "belt.avi"), serve("--source", "belt.avi", "--every", "0")
    eventually(lambda: len(running.get("/results").json()) > 4)
    assert (
        read_image(triggered.get("/camera").content).shape == (512, 512, 3) and triggered.get("/results").json() == []
    )
    answer = triggered.post("/trigger?id=part-7&serial=A1&lot=L7").json()
    assert [answer[key] for key in ("task", "trigger", "serial", "lot")] == ["gear", "part-7", "A1", "L7"]


def test_a_missing_camera_gives_errors_and_poor_health(toy, serve):
    server = serve("--source", "/dev/no-such-camera")
    assert server.post("/trigger").json()["error"] == "/dev/no-such-camera does not open"
    assert server.get("/health").status_code == 503


def test_a_watched_folder_is_inspected_by_itself(toy, serve, tmp_path):
    (tmp_path / "inbox").mkdir()
    server = serve("--source", "inbox")
    save(tmp_path / "inbox/1.png", unseen(0))
    assert eventually(lambda: server.get("/results").json())[0]["image"] == "inbox/1.png"
    shutil.rmtree(tmp_path / "inbox")
    eventually(lambda: server.get("/health").status_code == 503)


def test_the_expected_product_is_the_lines_own_and_outlasts_a_restart(station, serve, tmp_path):
    (tmp_path / "inbox").mkdir()
    server = serve()
    assert server.patch("/line", json={"task": "nut"}).status_code == 400
    assert server.patch("/line", json={"task": "gear", "lot": "L7"}).json()["task"] == "gear"
    server.stop()
    server = serve("--source", "inbox")
    save(tmp_path / "inbox/1.png", unseen(1))
    (result,) = eventually(lambda: server.get("/results").json())
    assert [result[key] for key in ("task", "recognised", "verdict", "lot")] == ["gear", "board", "defect", "L7"]
    assert server.inspect(png(unseen(1)), trial=True)["verdict"] == "good"
    assert server.get("/line").json()["counts"]["total"] == len(server.get("/results").json()) == 1

    station.forget("board")
    assert server.get(f"/results/{result['id']}/image").status_code == 404 and server.get("/results").json() == []
    assert server.get("/health").status_code == 200
    server.patch("/line", json={"task": None})
    station.forget("gear")
    health = server.get("/health")
    assert (health.status_code, health.json()["can_inspect"]) == (503, False) and "no product" in health.text


def test_several_cameras_give_one_result_that_is_good_only_if_every_view_is(station, serve, tmp_path):
    for design, name in enumerate(("top", "side")):
        save_video(tmp_path / f"{name}.avi", [unseen(design)])
    server = serve("--source", "top=top.avi", "--source", "side=side.avi", "--task", "top=gear", "--task", "side=board")
    result = server.post("/trigger").json()
    views = [(view["camera"], view["task"], view["verdict"]) for view in result["views"]]
    assert (result["verdict"], views) == ("good", [("top", "gear", "good"), ("side", "board", "good")])
    side = read_image(server.get(f"/results/{result['views'][1]['id']}/image").content)
    assert np.abs(side - unseen(1).astype(int)).mean() < 6
    server.patch("/line", json={"camera": "side", "task": "gear"})
    result = server.post("/trigger").json()
    assert (result["verdict"], result["camera"], result["views"][0]["verdict"]) == ("defect", "side", "good")
    assert server.get("/line").json()["counts"]["yield"] == 0.5
    station.forget("gear")
    assert "the expected product 'gear' is gone" in server.get("/health").text


def test_large_maps_are_made_one_at_a_time(toy, serve):
    server, body = serve(), encode_image(np.tile(unseen(0)[:400, :500], (5, 5, 1)), ".jpg")
    map_bytes = 4 * 2000 * 2500

    def peak_bytes_after(**query):
        with ThreadPoolExecutor(8) as pool:
            sizes = list(pool.map(lambda _: len(server.post("/inspect", content=body, params=query).content), range(8)))
        assert min(sizes) > map_bytes * bool(query)
        return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1])

    without = peak_bytes_after()
    assert peak_bytes_after(map=True) - without < 3 * map_bytes

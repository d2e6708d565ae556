import base64
import io
import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from edge_clad.imaging.files import encode_image, read_image
from tests.drawn import png, save, save_video, unseen
from tests.serving import eventually, rename_product, shared_server
from tests.storage.test_database import sql


@pytest.fixture(scope="module")
def server(learned_home, tmp_path_factory):
    """For tests that change nothing."""
    with shared_server(learned_home, tmp_path_factory.mktemp("server")) as server:
        yield server


def test_inspect_answers_the_commands_object(station, server, run_here, tmp_path):
    photo = save(tmp_path / "part.png", unseen(0, "stain")[:480])
    printed = json.loads(run_here("inspect", "part.png", "--json").stdout)
    answer = server.inspect(photo.read_bytes(), map=True, overlay=True)
    assert answer.keys() >= printed.keys()
    assert all(answer[key] == printed[key] for key in ("task", "verdict", "score", "threshold", "regions"))
    anomaly_map, overlay = (base64.b64decode(answer[key].partition(",")[2]) for key in ("map", "overlay"))
    assert np.array_equal(np.load(io.BytesIO(anomaly_map)), station.inspect(photo).anomaly_map)
    assert read_image(overlay).shape == (480, 512, 3)
    assert server.inspect(photo.read_bytes()).keys() | {"overlay"} == set(
        server.get("/openapi.json").json()["components"]["schemas"]["ResultObject"]["properties"]
    )


def test_whatever_goes_wrong_the_verdict_is_error(server):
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


def test_a_missing_camera_or_a_damaged_station_gives_errors_and_poor_health(toy, serve):
    server = serve("--source", "/dev/no-such-camera")
    assert server.post("/trigger").json()["error"] == "/dev/no-such-camera does not open"
    health = server.get("/health")
    assert (health.status_code, health.json()["provider"]) == (503, "cpu")
    sql(toy, "UPDATE manifest SET crc32 = 0")
    assert len(server.get("/health").json()["problems"]) == 2 and server.inspect(png(unseen(0)))["verdict"] == "error"
    assert "edge_clad_healthy 0.0" in server.get("/metrics").text


def test_a_hostile_name_stays_text_in_metrics_and_paths(station, serve):
    name = 'a/../"b" <i>{x}\\ é'
    rename_product(station, "board", name)
    server = serve()
    server.inspect(png(unseen(0)), task=name)
    samples = [
        each for family in text_string_to_metric_families(server.get("/metrics").text) for each in family.samples
    ]
    assert [(each.labels, each.value) for each in samples if each.name == "edge_clad_results_total"] == [
        ({"task": name, "verdict": "defect"}, 1)
    ]
    eventually(lambda: list(station.home.glob("log/*.jpg")))
    assert [task["name"] for task in server.delete("/products", params={"task": name}).json()["tasks"]] == ["gear"]
    assert not list(station.home.glob("log/*.jpg")) and server.get("/results").json() == []


def test_the_expected_product_is_the_lines_own_and_it_and_the_rejects_outlast_a_restart(station, serve, tmp_path):
    (tmp_path / "inbox").mkdir()
    server = serve("--task", "gear")
    answers = [server.inspect(png(unseen(1))), server.inspect(png(unseen(1)), task="board")]
    assert [answer["verdict"] for answer in answers] == ["defect", "good"]
    assert server.patch("/line", json={"task": "nut"}).status_code == 400
    assert server.patch("/line", json={"task": "gear", "lot": "L7"}).json()["task"] == "gear"
    server.stop()
    logged = [json.loads(line) for line in next(station.home.glob("log/*.jsonl")).read_text().splitlines()]
    assert [line["id"] for line in logged] == [answer["id"] for answer in answers] and logged[1]["picture"] is None
    assert np.abs(read_image(station.home / "log" / logged[0]["picture"]) - unseen(1).astype(int)).mean() < 4

    server = serve("--source", "inbox")
    assert read_image(server.get(f"/results/{answers[0]['id']}/overlay?px=160").content).shape == (160, 160, 3)
    save(tmp_path / "inbox/1.png", unseen(1))
    (result,) = eventually(lambda: server.get("/results").json())
    assert result["image"] == "inbox/1.png" and result["id"] > answers[1]["id"]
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
    shutil.rmtree(tmp_path / "inbox")
    eventually(lambda: "watched folder" in server.get("/health").text)


def test_several_cameras_give_one_result_that_is_good_only_if_every_view_is(station, serve, tmp_path):
    for design, name in enumerate(("top", "side")):
        save_video(tmp_path / f"{name}.avi", [unseen(design)])
    server = serve("--source", "top=top.avi", "--source", "side=side.avi", "--task", "top=gear", "--task", "side=board")
    assert read_image(server.get("/camera").content).shape == (512, 512, 3) and server.get("/results").json() == []
    result = server.post("/trigger?id=part-7&serial=A1&lot=L7").json()
    assert [result[key] for key in ("trigger", "serial", "lot")] == ["part-7", "A1", "L7"]
    views = [(view["camera"], view["task"], view["verdict"]) for view in result["views"]]
    assert (result["verdict"], views) == ("good", [("top", "gear", "good"), ("side", "board", "good")])
    side = read_image(server.get(f"/results/{result['views'][1]['id']}/image").content)
    assert np.abs(side - unseen(1).astype(int)).mean() < 6
    server.patch("/line", json={"camera": "side", "task": "gear"})
    result = server.post("/trigger").json()
    assert (result["verdict"], result["camera"], result["views"][0]["verdict"]) == ("defect", "side", "good")

    upload = server.inspect(png(unseen(0, "stain")), serial="uploaded")
    assert (upload["verdict"], upload["counts"]) == ("defect", False)
    assert server.get("/line").json()["counts"]["yield"] == server.get("/history/counts").json()["yield"] == 0.5
    assert [each["id"] for each in server.get("/history?serial=uploaded").json()["results"]] == [upload["id"]]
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

import csv
import io

from edge_clad.imaging.files import read_image
from tests.drawn import png, unseen
from tests.recorded import unpack_released_log
from tests.serving import eventually


def test_a_part_is_found_again_after_a_restart_until_its_product_is_forgotten(station, serve):
    unpack_released_log(station.home)
    server = serve()
    good = server.inspect(png(unseen(1)), serial="=1", lot="Größe")
    wrong = server.inspect(png(unseen(0)), task="board", serial="S2", lot="Größe")
    (row,) = server.get("/history", params={"serial": "S2"}).json()["results"]
    assert {key: row[key] for key in wrong.keys() & row.keys()} == {key: wrong[key] for key in wrong.keys() - {"map"}}
    assert server.post(f"/results/{good['id']}/flag", json={"as": "defect"}).json()["flag"] == "defect"
    assert server.patch("/products", json={"task": "board", "threshold": 1.75}).is_success
    server.stop()

    server = serve()
    eventually(lambda: server.get("/history/counts").json()["total"] == 7)
    first = server.get("/history", params={"lot": "Größe", "limit": 1}).json()
    second = server.get("/history", params={"lot": "Größe", "limit": 1, "before": first["next"]}).json()
    assert [each["results"][0]["id"] for each in (first, second)] == [wrong["id"], good["id"]] and not second["next"]
    assert [each["id"] for each in server.get("/history?flagged=true").json()["results"]] == [good["id"]]
    pictures = [f"/results/{wrong['id']}/{kind}" for kind in ("image", "overlay")]
    assert abs(read_image(server.get(pictures[0]).content) - unseen(0).astype(int)).mean() < 4

    counts = server.get("/history/counts", params={"lot": "Größe", "since": "10h", "periods": 2}).json()
    assert (counts["yield"], counts["reasons"]) == (0.5, {"wrong_product": 1})
    assert [(each["good"], each["rejected"]) for each in counts["periods"]] == [(0, 0), (1, 1)]
    sheet = server.get("/history.csv", params={"lot": "Größe"}).content.decode("utf-8-sig")
    assert [(each["serial"], each["lot"]) for each in csv.DictReader(io.StringIO(sheet))] == [
        ("S2", "Größe"),
        ("'=1", "Größe"),
    ]
    (change,) = server.get("/history/changes?limit=1").json()
    assert "to 1.75" in change["summary"] and "50.00%" in server.get("/report", params={"lot": "Größe"}).text
    assert server.get("/history/usage").json()["budget_bytes"] == 10**9 and server.get("/drift").json() == []
    assert "# TYPE edge_clad_drifting gauge" in server.get("/metrics").text
    for path in ("/history?since=noon", "/history.csv?verdict=bad", "/history/counts?periods=2", "/report?lot=none"):
        assert server.get(path).status_code == 400, path
    assert server.post(f"/results/{2**70}/flag", json={"as": "good"}).status_code == 404

    assert [server.get(path).status_code for path in pictures] == [200, 200]
    station.forget("gear")
    assert [server.get(path).status_code for path in pictures] == [404, 404]
    assert server.get(f"/results/{good['id']}/image").is_success and not list(station.home.glob("log/*.jpg"))

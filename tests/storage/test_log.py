import json

from hypothesis import given
from hypothesis import strategies as st

from edge_clad.storage.log import ResultLog, erase_pictures


@given(st.lists(st.tuples(st.integers(0, 40_000), st.integers(0, 3000), st.booleans()), min_size=1, max_size=40))
def test_the_cap_holds_after_every_result_and_across_restarts(tmp_path_factory, results):
    home = tmp_path_factory.mktemp("log")
    log = ResultLog(home, 100_000)
    for number, (picture_bytes, text_bytes, restarts) in enumerate(results, start=1):
        log = ResultLog(home, 100_000) if restarts else log
        log.append({"id": number, "task": "../a/b", "error": "x" * text_bytes}, b"j" * picture_bytes)
        assert sum(-(-path.stat().st_size // 4096) * 4096 for path in home.glob("log/*")) <= 100_000
    newest = json.loads(max(home.glob("log/*.jsonl")).read_text().splitlines()[-1])
    assert newest["id"] == len(results)
    assert newest["picture"] is None or (home / "log" / newest["picture"]).stat().st_size == picture_bytes


def test_forgetting_a_product_erases_its_pictures_alone(tmp_path):
    log = ResultLog(tmp_path, 100_000)
    for number, task in enumerate(("gear", "board", None)):
        log.append({"id": number, "task": task}, str(task).encode())
    erase_pictures(tmp_path, "gear")
    assert sorted(path.read_text() for path in tmp_path.glob("log/*.jpg")) == ["None", "board"]

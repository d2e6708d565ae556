import cv2
import numpy as np
import onnx
import onnxruntime
import pytest

from edge_clad import EdgeCladError
from tests.drawn import corner_mask, photos, unseen
from tests.stored import unpacked


def exported(station, path, task=None):
    station.export_onnx(path, task)
    onnx.checker.check_model(path)
    return onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])


def assert_same(session, station, image):
    anomaly_map, score = session.run(["anomaly_map", "score"], {"image": image})
    expected = station.inspect(image, "gear")
    assert score == pytest.approx(expected.score, rel=0.03)
    assert np.abs(anomaly_map - expected.anomaly_map).mean() < 0.02
    assert float(session.get_modelmeta().custom_metadata_map["threshold"]) == expected.threshold


def test_plain_onnxruntime_gives_the_stations_result_at_any_size(station, tmp_path):
    session = exported(station, tmp_path / "gear.onnx", "gear")
    for shape in ((512, 512), (168, 168), (100, 120), (1023, 1501), (2001, 700)):
        assert_same(session, station, cv2.resize(unseen(0, "stain"), shape[::-1]))


def test_the_mask_goes_along(station, tmp_path):
    station.set(task="gear", ignore=corner_mask())
    session = exported(station, tmp_path / "gear.onnx", "gear")
    assert_same(session, station, unseen(0))
    assert not session.run(["anomaly_map"], {"image": unseen(0)})[0][:80, :130].any()


def test_the_pixel_detector_of_an_older_station_exports_too(tmp_path):
    station = unpacked("station-1-pixels", tmp_path / "home")
    assert_same(exported(station, tmp_path / "gear.onnx"), station, unseen(0)[:400])


def test_what_one_graph_cannot_hold_is_refused(tiny, tmp_path):
    tiny.learn("tray", photos(1, 5), tiles=2)
    for task, words in ((None, "choose with --task"), ("tray", "in tiles")):
        with pytest.raises(EdgeCladError, match=words):
            tiny.export_onnx(tmp_path / "x.onnx", task)
    assert not (tmp_path / "x.onnx").exists()

import shutil

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest

from edge_clad import EdgeCladError, Station
from edge_clad.parts import Locator
from edge_clad.parts.drawn_belt import Belt, Placed, drawn_cutout
from edge_clad.storage.database import read_blob, reading
from tests.drawn import TINY, corner_mask, photos, unseen
from tests.stored import unpacked

BELT = Belt("green", 300, 400)


class Graph:
    def __init__(self, station, task):
        self.station, self.task = station, task
        station.export_onnx(path := station.home.with_name(f"{station.home.name}-{task}.onnx"), task)
        self.model = onnx.load(path)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        self.threshold = float(self.session.get_modelmeta().custom_metadata_map["threshold"])

    def __call__(self, image):
        return self.session.run(["anomaly_map", "score"], {"image": image})

    def passes(self, image):
        anomaly_map, score = self(image)
        assert anomaly_map.shape == image.shape[:2] and np.isfinite(anomaly_map).all() and np.isfinite(score)
        return score <= self.threshold

    def assert_as_the_station(self, image, within=0.1):
        (anomaly_map, score), expected = self(image), self.station.inspect(image, self.task)
        assert self.threshold == expected.threshold
        assert score == pytest.approx(expected.score, rel=within)
        assert np.abs(anomaly_map - expected.anomaly_map).mean() < within * expected.anomaly_map.mean()


def board(seed=100):
    return drawn_cutout(1, np.random.default_rng(seed), side_px=150)


def nut(seed=100):
    """Round, so it has no pose."""
    rng, cutout = np.random.default_rng(seed), np.full((120, 120, 4), (190, 120, 70, 0), np.uint8)
    return cv2.circle(cutout, (60, 60), int(rng.integers(46, 50)), (190, 120, 70, 255), cv2.FILLED, cv2.LINE_AA)


def stills(cutout, belt=BELT):
    rng = np.random.default_rng(0)
    return [belt.still([cutout(seed)], rng) for seed in range(8)]


def laid(cutout, x=250, y=140, angle=37, belt=BELT):
    return belt.picture([Placed(cutout, x, y, angle)], np.random.default_rng(1))


def locator_of(station, task):
    with reading(station.home) as stored:
        digest = stored.manifest().product(task).located.locator
    return Locator.from_bytes(read_blob(station.home, digest))


@pytest.fixture(scope="module")
def belt_home(tmp_path_factory):
    station = Station.open(tmp_path_factory.mktemp("belt"))
    station.learn("board", stills(board), locate="on", settings=TINY)
    return station.home


@pytest.fixture
def on_belt(belt_home, tmp_path):
    return Station.open(shutil.copytree(belt_home, tmp_path / "home"))


@pytest.fixture(scope="module")
def located(belt_home):
    return Graph(Station.open(belt_home), "board")


def test_a_graph_is_plain_onnx_with_one_input(located):
    onnx.checker.check_model(located.model)
    assert {each.domain: each.version for each in located.model.opset_import}[""] == 17
    assert not located.model.functions
    assert [each.name for each in located.session.get_inputs()] == ["image"]


def test_a_learned_product_passes_askew_and_its_defect_is_marked(station):
    graph, to_askew = Graph(station, "gear"), cv2.getRotationMatrix2D((262, 250), 25, 1)
    assert graph.passes(cv2.warpAffine(unseen(0), to_askew, (512, 512), borderMode=cv2.BORDER_REFLECT))
    assert not graph.passes(unseen(0, "stain")) and not graph.passes(unseen(1))
    graph.assert_as_the_station(unseen(0, "stain"))


@pytest.mark.parametrize("place", [(110, 150, 0), (290, 130, 101), (200, 170, -163)])
def test_a_part_is_found_anywhere_and_at_any_angle(located, place):
    located.assert_as_the_station(laid(board(), *place))


def test_a_part_is_found_at_another_resolution_and_in_a_frame_of_another_shape(located):
    image = laid(board())
    for other in (cv2.resize(image, (1001, 751)), image[:, 40:360], cv2.convertScaleAbs(image, alpha=0.8)):
        located.assert_as_the_station(other)


def test_a_broken_outline_is_marked_where_it_is(located):
    broken = board()
    broken[75:, 95:, 3] = 0
    image = laid(broken, angle=90)
    assert located.station.inspect(image).reason == "shape" and not located.passes(image)
    located.assert_as_the_station(image)


def test_no_photo_without_a_whole_part_passes(on_belt):
    on_belt.set(task="board", threshold=1000)
    graph, rng = Graph(on_belt, "board"), np.random.default_rng(0)
    assert graph.passes(laid(board()))
    empty, noise = BELT.picture([], rng), rng.integers(0, 256, (300, 400, 3), np.uint8)
    elsewhere, speck = laid(board(), belt=Belt("white", 300, 400)), laid(board()[60:90, 60:90].copy())
    for image in (empty, noise, elsewhere, speck, 0 * empty, empty[:1, :1], empty[:, :3]):
        assert not graph.passes(image)


def test_a_part_that_the_frame_cuts_off_is_rejected(located):
    assert not located.passes(laid(board(), x=385))


@pytest.mark.parametrize("on_part", [False, True])
def test_masks_go_along_with_a_located_product(on_belt, located, on_part):
    on_belt.set(task="board", ignore=np.pad(np.ones((100, 45), np.uint8), ((0, 0), (0, 55))), on_part=on_part)
    graph, image = Graph(on_belt, "board"), laid(board(), x=200)
    graph.assert_as_the_station(image, 0.15)
    assert np.count_nonzero(graph(image)[0]) < 0.8 * np.count_nonzero(located(image)[0])


def test_every_learned_background_goes_along(on_belt):
    white = Belt("white", 300, 480)
    on_belt.learn("board", stills(board, white))
    assert len(locator_of(on_belt, "board").backgrounds) == 2
    graph = Graph(on_belt, "board")
    for belt in (BELT, white):
        graph.assert_as_the_station(laid(board(), belt=belt))


def test_a_part_with_no_pose_is_judged_by_its_dents_on_an_older_encoder(tmp_path):
    station = unpacked("station-2-features", tmp_path / "home")
    station.learn("nut", stills(nut), locate="on")
    assert not locator_of(station, "nut").has_pose
    graph, chipped = Graph(station, "nut"), cv2.circle(nut(), (104, 60), 20, (0, 0, 0, 0), cv2.FILLED)
    graph.assert_as_the_station(laid(nut()))
    graph.assert_as_the_station(laid(chipped))
    assert not graph.passes(laid(chipped))


def test_the_paper_preset_locates_too(tmp_path):
    station = Station.open(tmp_path / "home")
    station.learn("board", stills(board), locate="on", preset="paper", replay="webp", settings=TINY)
    Graph(station, "board").assert_as_the_station(laid(board()))


def test_a_whole_frame_gives_the_stations_result_at_any_size_and_with_its_mask(on_belt):
    on_belt.learn("gear", photos(0, 6), locate="off", ignore=corner_mask())
    graph = Graph(on_belt, "gear")
    for shape in ((512, 512), (84, 84), (50, 60), (1023, 1501), (2001, 700)):
        graph.assert_as_the_station(cv2.resize(unseen(0, "stain"), shape[::-1]), 0.03)
    assert not graph(unseen(0))[0][:60, :100].any()


@pytest.mark.parametrize("name", ["station-1-features", "station-1-pixels", "station-2-features"])
def test_older_stations_export_too(name, tmp_path):
    Graph(unpacked(name, tmp_path / "home"), "gear").assert_as_the_station(unseen(0)[:400], 0.03)


def test_what_one_graph_cannot_hold_is_refused(toy, tmp_path):
    toy.learn("tray", photos(1, 5), tiles=2, locate="off")
    for task, words in ((None, "choose with --task"), ("tray", "in tiles")):
        with pytest.raises(EdgeCladError, match=words):
            toy.export_onnx(tmp_path / "x.onnx", task)
    assert not (tmp_path / "x.onnx").exists()

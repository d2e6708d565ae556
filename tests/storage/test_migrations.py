import pytest

from edge_clad import Station
from edge_clad.learning.train import Modules
from edge_clad.storage.database import FILE_NAME, reading
from edge_clad.training.run import Run
from tests.drawn import photos, unseen
from tests.stored import content, unpacked

# As the release that wrote it gave them: a stain's score, and the mean of the first sample's pixels.
EXAMPLES = {
    "station-1-features": (0.9646, 93.338),
    "station-1-pixels": (1.0041, 121.040),
    "station-2-features": (0.9627, 93.338),
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_released_station_opens_whole_and_goes_on_learning(name, tmp_path):
    station, (score, sample_mean) = unpacked(name, tmp_path / "home"), EXAMPLES[name]
    written = (station.home / FILE_NAME).read_bytes()
    result = station.inspect(unseen(0, "stain"), "gear")
    assert (result.score, result.threshold) == (pytest.approx(score, rel=0.01), 1.25)
    assert (station.home / FILE_NAME).read_bytes() == written

    station.set(budget="1MB")
    with reading(station.home) as stored:
        models, samples = stored.manifest().models, stored.samples("gear")
        codec = Modules().codec(models.restorer and stored.blob(models.restorer), Run.seeded(models.settings, 0, 1))
    assert sum(sample.role != "defect" for sample in samples) == 5
    assert codec.decode(samples[0].data).mean() == pytest.approx(sample_mean, abs=0.05)
    station.learn("board", photos(1, 5), locate="off")
    assert [task.name for task in station.status().tasks] == ["gear", "board"]


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_released_product_can_be_corrected_and_updated_and_stays_a_whole_frame(name, tmp_path):
    station = unpacked(name, tmp_path / "home")
    station.set(budget="1MB", task="gear", threshold=0.01)
    defects = station.status(prove=False).task("gear").confirmed_defects
    station.correct("gear", unseen(0), "good")
    assert station.correct("gear", unseen(0, "missing"), "defect")[0].verdict == "defect"
    task = station.learn("gear", photos(0, 5, start=50)).task
    assert (task.located, task.confirmed_defects, task.missed_defects) == (False, defects + 1, 0)
    assert station.inspect(photos(0, 1, start=500)[0]).score == pytest.approx(1, abs=0.5)


def test_a_released_stations_last_change_can_still_be_undone(tmp_path):
    station = unpacked("station-2-features", tmp_path / "home")
    with reading(station.home) as stored:
        settings, samples = stored.manifest().settings, stored.samples("gear")
    station.rollback(station.status(prove=False).last_change.id)
    with reading(station.home) as stored:
        assert stored.manifest().settings == settings and set(stored.samples("gear")) <= set(samples)
    assert station.inspect(unseen(0)).task == "gear"


@pytest.mark.parametrize("stored_as", ["station", "bundle"])
def test_format_3_keeps_a_located_product_beside_a_whole_frame(stored_as, tmp_path):
    if stored_as == "station":
        station = unpacked("station-3-features", tmp_path / "home")
    else:
        (tmp_path / "bundle").write_bytes(content("bundle-3"))
        (station := Station.open()).import_bundle(tmp_path / "bundle")
    plate, gear = station.inspect(unseen(3, "stain"), "plate"), station.inspect(unseen(0, "stain"), "gear")
    stored = 0.9506, 1.2794, 453, 0.9627
    assert (plate.score, plate.threshold, plate.parts[0].width, gear.score) == pytest.approx(stored, rel=0.01)
    station.set(task="plate", ignore=False, on_part=True)  # Which scores its defect's sample and outline again.
    task = station.status().task("plate")
    assert (task.located, task.samples, task.confirmed_defects, task.has_mask) == (True, 6, 1, True)

import hashlib
import json
import zipfile

import numpy as np
import pytest

from edge_clad import EdgeCladError, Station, StorageError
from edge_clad.storage.database import FILE_NAME, reading
from tests.drawn import corner_mask, photos, save, unseen
from tests.storage.test_database import sql
from tests.stored import content


def test_a_bundle_gives_the_same_verdicts_with_no_torch_and_holds_no_photo(station, run, tmp_path):
    station.set(task="gear", ignore=corner_mask())
    assert run("export", "line.bundle").returncode == 0
    with reading(station.home) as stored:
        pieces = [sample.data[100:132] for samples in stored.all_samples().values() for sample in samples]
    bundle = (tmp_path / "line.bundle").read_bytes()
    assert not any(piece in bundle for piece in pieces[::5])
    done = run("import", "line.bundle", "--home", "other", python=("-X", "importtime"))
    assert done.returncode == 0 and "torch" not in done.stderr and "huggingface" not in done.stderr
    for image in (unseen(0), unseen(1, "stain")):
        assert Station.open(tmp_path / "other").inspect(image).score == station.inspect(image).score


def test_only_a_bundle_with_replay_lets_its_products_be_updated(tiny_frames, tmp_path):
    other = Station.open(tmp_path / "other")
    tiny_frames.export(tmp_path / "bundle")
    other.import_bundle(tmp_path / "bundle")
    with pytest.raises(EdgeCladError, match="--with-replay"):
        other.learn("gear", photos(0, 5, start=50))
    other.learn("board", photos(1, 5), locate="off")
    assert other.inspect(unseen(0)).score == tiny_frames.inspect(unseen(0)).score

    tiny_frames.export(tmp_path / "bundle", with_replay=True)
    with pytest.raises(EdgeCladError, match="--replace"):
        other.import_bundle(tmp_path / "bundle")
    other.import_bundle(tmp_path / "bundle", replace=True)
    assert other.status().tasks == tiny_frames.status().tasks
    assert other.learn("gear", photos(0, 5, start=50)).task.photos == 11


def test_a_flipped_byte_anywhere_is_refused_or_harmless(toy, tmp_path):
    toy.export(path := tmp_path / "bundle", with_replay=True)
    toy.import_bundle(path, replace=True)
    whole, tasks, refused = path.read_bytes(), toy.status().tasks, 0
    rng = np.random.default_rng(0)
    for at in [*rng.integers(len(whole), size=20), *rng.integers(1500, size=10), *-rng.integers(1, 1500, size=30)]:
        damaged, before = bytearray(whole), (toy.home / FILE_NAME).read_bytes()
        damaged[at] ^= 0x10
        path.write_bytes(damaged)
        try:
            toy.import_bundle(path, replace=True)
        except StorageError:
            refused += 1
            assert (toy.home / FILE_NAME).read_bytes() == before
        assert toy.status().tasks == tasks
    assert refused > 35


def test_what_is_no_whole_bundle_of_this_release_is_refused(toy, tmp_path):
    toy.export(tmp_path / "bundle")
    (tmp_path / "cut").write_bytes((tmp_path / "bundle").read_bytes()[:-100])
    with zipfile.ZipFile(tmp_path / "newer", "w") as archive:
        archive.writestr("bundle.json", index := json.dumps({"format": 4, "other": "fields"}))
        archive.writestr("bundle.sha256", hashlib.sha256(index.encode()).hexdigest())
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(2**30 + 1)
    save(tmp_path / "photo.png", unseen(0))
    before = (toy.home / FILE_NAME).read_bytes()
    causes = {"cut": "damaged", "newer": "newer release", "huge": "limit", "photo.png": "no bundle", "none": "No such"}
    for name, words in causes.items():
        with pytest.raises(StorageError, match=words):
            toy.import_bundle(tmp_path / name, replace=True)
    assert (toy.home / FILE_NAME).read_bytes() == before


@pytest.mark.parametrize("column", ["blobs SET data", "manifest SET json"])
def test_a_bundle_mends_a_damaged_station(toy, tmp_path, column):
    toy.export(tmp_path / "bundle")
    sql(toy, f"UPDATE {column} = zeroblob(99)")
    toy.import_bundle(tmp_path / "bundle", replace=True)
    assert Station.open().inspect(unseen(0)).task == "gear"


def test_export_never_writes_over_the_station_itself(toy):
    for export in (toy.export, toy.export_onnx):
        with pytest.raises(StorageError, match="the station itself"):
            export(toy.home / FILE_NAME)
    assert toy.status().tasks


def test_the_stored_example_imports(tmp_path):
    (tmp_path / "bundle").write_bytes(content("bundle-2"))
    Station.open().import_bundle(tmp_path / "bundle")
    task = Station.open().status().task("gear")
    assert (task.threshold, task.samples, task.confirmed_defects, task.has_mask) == (1.25, 6, 1, True)

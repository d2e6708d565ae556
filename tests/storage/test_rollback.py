import shutil

import pytest

from edge_clad import ConflictError, EdgeCladError, Station
from edge_clad.storage.database import reading
from tests.drawn import corner_mask, photos, unseen

CHANGES = {
    "new product": lambda station: station.learn("board", photos(1, 5), locate="off"),
    "update": lambda station: station.learn("gear", photos(0, 1, start=50)),
    "false alarm": lambda station: station.correct("gear", unseen(0), "good"),
    "defect": lambda station: station.correct("gear", unseen(0, "stain"), "defect"),
    "threshold": lambda station: station.set(task="gear", threshold=9),
    "mask": lambda station: station.set(task="gear", ignore=corner_mask()),
}


def state(station):
    with reading(station.home) as stored:
        return stored.manifest_json(), {name: set(samples) for name, samples in stored.all_samples().items()}


@pytest.mark.parametrize("change", CHANGES)
def test_rollback_undoes_the_last_change_and_only_that(tiny, change):
    before, score = state(tiny), tiny.inspect(unseen(0)).score
    CHANGES[change](tiny)
    assert state(tiny) != before
    tiny.rollback()
    assert (state(tiny), tiny.inspect(unseen(0)).score) == (before, score)
    with pytest.raises(EdgeCladError, match="nothing to roll back"):
        tiny.rollback()


def test_evicted_samples_stay_evicted(tiny):
    before = tiny.status().replay
    tiny.set(budget=before.used_bytes // 2)
    tiny.rollback()
    assert tiny.status().replay.budget_bytes == before.budget_bytes
    assert 0 < tiny.status().replay.used_bytes <= before.used_bytes // 2


def test_forget_cannot_be_undone(station):
    station.forget("board")
    assert not station.status().can_roll_back


def test_rollback_names_its_change_outlives_an_idle_save_and_spares_anothers_change(toy):
    toy.set(task="gear", threshold=2)
    seen = toy.status().last_change
    assert seen.summary == "Changed gear's threshold from 1.25 to 2.00"
    toy.set(task="gear", threshold=2)
    assert toy.status().last_change == seen
    toy.set(task="gear", threshold=3)
    with pytest.raises(ConflictError, match=r"from 2\.00 to 3\.00"):
        toy.rollback(seen.id)
    last = toy.status().last_change
    assert toy.rollback(last.id) == last
    assert (toy.status().task("gear").threshold, toy.status().last_change) == (2, None)


def test_an_import_is_undone_with_the_samples_that_it_replaced(tiny, tmp_path):
    before, warned = state(tiny), []
    tiny.export(tmp_path / "bundle")
    tiny.import_bundle(tmp_path / "bundle", replace=True, warn=warned.append)
    assert tiny.status().replay.used_bytes == 0 < tiny.status().replay.undo_bytes
    tiny.rollback()
    assert (state(tiny), warned, tiny.status().replay.undo_bytes) == (before, [], 0)


def test_an_import_says_beforehand_what_the_budget_has_no_room_to_keep(tiny, tmp_path):
    other, warned = Station.open(shutil.copytree(tiny.home, tmp_path / "other")), []
    other.set(budget=(budget := tiny.status().replay.used_bytes * 7 // 12))
    other.export(tmp_path / "bundle")
    with pytest.raises(EdgeCladError, match=r"--replace.* 3 of the 6 of 'gear'"):
        tiny.import_bundle(tmp_path / "bundle")
    tiny.import_bundle(tmp_path / "bundle", replace=True, warn=lambda text: warned.append(tiny.status().task("gear")))
    assert warned[0].samples == 6 and tiny.status().replay.undo_bytes <= budget
    tiny.rollback()
    assert tiny.status().task("gear").samples == 3

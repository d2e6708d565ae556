import numpy as np
import pytest

from edge_clad import Station
from edge_clad.learning import train
from edge_clad.storage.database import reading
from tests.drawn import TINY, photos, unseen


def learned(home, names=("gear", "board"), **changes):
    station = Station.open(home)
    for design, name in enumerate(names):
        station.learn(name, photos(design, 8), locate="off", settings=TINY | {"guard": False} | changes)
    return station


def stored_samples(station):
    with reading(station.home) as stored:
        return [sample.data for sample in stored.samples("gear")]


@pytest.fixture
def taught(monkeypatch):
    """What each `learn` gave its detector."""
    lessons, curriculum = [], train.plan_curriculum
    monkeypatch.setattr(train, "plan_curriculum", lambda *given: lessons.append(curriculum(*given)) or lessons[-1])
    return lessons


def test_selections_rank_the_same_samples_otherwise_and_icarl_herds(tmp_path):
    variants = ({}, {"selection": "herding"}, {"selection": "gss"}, {"strategy": "icarl"})
    random, herding, gss, icarl = (
        stored_samples(learned(tmp_path / str(index), ["gear"], **changes)) for index, changes in enumerate(variants)
    )
    assert sorted(random) == sorted(herding) == sorted(gss)
    assert random != herding == icarl != gss != random


@pytest.mark.parametrize("detector", ["pixels", "template"])
def test_the_pixel_detectors_give_gradients_to_select_by(tmp_path, monkeypatch, detector):
    given, order = [], train.gss_order
    monkeypatch.setattr(train, "gss_order", lambda gradients: given.append(gradients) or order(gradients))
    learned(tmp_path, ["gear"], detector=detector, selection="gss")
    assert np.isfinite(given[0]).all() and len(np.unique(given[0], axis=0)) == len(given[0]) > 3


@pytest.mark.parametrize("detector", ["features", "template"])
def test_gdumb_learns_only_what_the_store_keeps(tmp_path, taught, detector):
    station = Station.open()
    settings = TINY | {"strategy": "gdumb", "detector": detector, "replay": "raw", "check_samples": 0}
    station.learn("gear", photos(0, 8), locate="off", settings=settings)
    station.learn("board", photos(1, 8), locate="off", budget=station.status().replay.used_bytes)
    assert len(taught[1].earlier) == station.status().task("board").samples < len(taught[0].earlier)
    assert station.inspect(unseen(1)).task == "board"


def test_only_other_products_are_augmented(tmp_path, taught):
    station = learned(tmp_path, augmentation="vertical_flip")
    station.learn("board", photos(1, 2, start=50))
    views, replay = taught[-1].views, taught[-1].replay
    assert np.array_equal(replay["gear"][6:], [view[::-1] for view in replay["gear"][:6]])
    assert not any(np.array_equal(one, other[::-1]) for one in views for other in views)


def test_with_replay_and_checks_off_nothing_is_stored_and_all_move_on(tmp_path):
    status = learned(tmp_path, replay_images=0, check_samples=0).status()
    assert status.replay.used_bytes == 0
    assert all(task.on_newest_network for task in status.tasks)

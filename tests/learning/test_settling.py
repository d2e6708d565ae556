"""Once enough products rely on the shared network, a `learn` changes only its own product."""

import shutil

import pytest

from edge_clad import Station
from edge_clad.detectors.features import trainer
from edge_clad.storage.database import reading
from tests.drawn import TINY, photos, unseen


def manifest_of(station):
    with reading(station.home) as stored:
        return stored.manifest()


@pytest.fixture(scope="module")
def settled_home(tmp_path_factory):
    station, networks = Station.open(tmp_path_factory.mktemp("settled")), set()
    for design, name in enumerate(("gear", "board")):
        station.learn(name, photos(design, 5), locate="off", settings=TINY | {"settles_at": 2})
        networks.add(manifest_of(station).models.network)
    assert len(networks) == 2
    return station.home


@pytest.fixture
def settled(settled_home, tmp_path):
    return Station.open(shutil.copytree(settled_home, tmp_path / "home"))


def test_a_further_product_leaves_the_network_and_the_others_exactly_as_they_were(settled):
    before = manifest_of(settled)
    settled.learn("other gear", photos(2, 5), locate="off")
    assert (manifest_of(settled).models, manifest_of(settled).products[:2]) == (before.models, before.products)
    assert settled.inspect(unseen(2)).task == "other gear"

    before = manifest_of(settled)
    settled.learn("gear", photos(0, 5, start=50))
    after = manifest_of(settled)
    assert (after.models, after.products[1:]) == (before.models, before.products[1:])
    assert after.product("gear").adapter != before.product("gear").adapter
    assert after.product("gear").network == after.models.network
    settled.correct("gear", unseen(0, "stain"), "defect")
    assert all(product.reference_score for product in (*after.products, *manifest_of(settled).products))


def test_the_others_follow_if_another_release_exports_the_same_weights_differently(settled, monkeypatch):
    before, score, export = manifest_of(settled), settled.inspect(unseen(1)).score, trainer.export_network
    # In ONNX this sets the model's description to "x".
    monkeypatch.setattr(trainer, "export_network", lambda *given: export(*given) + b"\x32\x01x")
    settled.learn("other gear", photos(2, 5), locate="off")
    assert manifest_of(settled).product("board").network == manifest_of(settled).models.network != before.models.network
    assert settled.inspect(unseen(1)).score == pytest.approx(score, rel=1e-4)

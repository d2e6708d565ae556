import tracemalloc
from collections import Counter

import numpy as np
import torch

from edge_clad.detectors.pixels.pix2pix import Generator
from edge_clad.detectors.pixels.scale import ScaleCodec
from edge_clad.detectors.pixels.trainer import CELLS_PX, gradient_distance, grid_masks
from edge_clad.imaging.views import resize
from edge_clad.learning.draft import Draft
from edge_clad.learning.photos import read_photos
from edge_clad.learning.prepare import split
from edge_clad.replay.codecs import Recalled, ThumbnailCodec
from edge_clad.settings import Settings
from edge_clad.storage.database import writing
from edge_clad.storage.files import find_home
from edge_clad.storage.manifest import Manifest, Models, Product
from edge_clad.training.loop import train
from edge_clad.training.run import Run
from tests.drawn import photos, png


def run(**changes):
    return Run.seeded(Settings().changed(changes), 0, 2)


def read_batch(sources, run):
    with writing(find_home(None)) as stored:
        products = (Product(name="gear", tiles=1),)
        draft = Draft(stored, Manifest(models=Models(preset="paper", settings=run.settings), products=products))
        return split(draft, "gear", read_photos(draft, "gear", sources, run)[0], run)


class Recorder(Counter):
    def step(self, batch, rate):
        self.update(batch)


def test_half_of_each_batch_is_replay_shared_evenly_among_products():
    seen = Recorder()
    train(seen, ["n", "m"], {"few": ["a"], "many": ["b"] * 50, "none": []}, 10, "", run())
    assert seen == {"n": 10, "m": 10, "a": 10, "b": 10}


def test_products_with_more_turns_are_replayed_more():
    seen = Recorder()
    train(seen, ["n"], {"a": ["a"], "b": ["b"]}, 10, "", run(), {"a": 3, "b": 1})
    assert seen == {"n": 20, "a": 15, "b": 5}


def test_gdumb_gives_the_new_product_no_more_than_the_others():
    seen = Recorder()
    train(seen, ["n"], {"a": ["a"], "b": ["b"]}, 9, "", run(strategy="gdumb"))
    assert seen == {"n": 12, "a": 12, "b": 12}


def test_check_photos_are_never_training_photos_even_as_copies():
    batch = read_batch(photos(0, 10) * 2, run(detector="pixels"))
    assert (len(batch.training), len(batch.check)) == (8, 2)
    assert len({photo.view.tobytes() for photo in batch.views}) == 10


def test_the_sample_of_many_photos_is_capped_and_ignores_their_order():
    forward, backward = (read_batch(photos(0, 12)[::step], run(detector="pixels", max_photos=7)) for step in (1, -1))
    assert len(forward.training_views) == 5
    assert np.array_equal(*([photo.view for photo in each.training_views] for each in (forward, backward)))


def test_the_memory_for_reading_photos_does_not_depend_on_their_number():
    def peak_bytes(count):
        sources = [png(photo) for photo in np.random.default_rng(0).integers(256, size=(count, 16, 16, 3), dtype="u1")]
        tracemalloc.start()
        read_batch(sources, run(detector="pixels", max_photos=40))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert peak_bytes(500) < 1.3 * peak_bytes(50)


def test_the_papers_sizes_give_the_papers_54_million_weights():
    with torch.device("meta"):
        assert round(sum(weight.numel() for weight in Generator(64, 8).parameters()) / 1e6, 1) == 54.4


def test_grid_masks_hide_every_pixel_once():
    for cell in CELLS_PX:
        assert (grid_masks(cell, np.random.default_rng(0)).sum(0) == 1).all()


def test_gradient_distance_marks_a_new_edge_and_not_a_change_of_brightness():
    flat = torch.zeros(1, 3, 256, 256)
    marked = flat + 0.2
    marked[..., 100:104, 100:104] = 1
    distance = gradient_distance(marked, flat)[0, 0]
    assert distance[100, 100] > 0.4 and distance[:64].max() < 1e-6


def test_scale_beats_enlarging_and_keeps_an_old_product_by_learning_against_its_previous_self():
    settings = {"pix2pix_width": 8, "pix2pix_levels": 4, "scale_steps": 50, "batch_size": 2}
    gears, boards = ([resize(each, 256, 256) for each in photos(design, 4)] for design in (0, 1))
    first = ScaleCodec(None, run(**settings))
    stored = [first.encode(view) for view in gears]

    def error(codec):
        return np.abs(codec.decode(stored[0]) - gears[0].astype(int)).mean()

    first.learn(gears, {}, {})
    replaying, forgetful = (ScaleCodec(first.weights(), run(**settings)) for _ in range(2))
    replaying.learn(boards, {"gear": [Recalled(data, first.decode(data)) for data in stored]}, {})
    forgetful.learn(boards, {}, {})
    assert error(first) < 0.8 * error(ThumbnailCodec(32))
    assert error(replaying) < error(forgetful) / 1.2

"""The `paper` preset."""

import shutil

import cv2
import numpy as np
import pytest
import torch

from edge_clad import Station
from edge_clad.detectors.pixels.detector import PixelDetector
from edge_clad.detectors.registry import detector_for
from edge_clad.detectors.template.mixture import fit_mixtures
from edge_clad.detectors.template.painting import GRID
from edge_clad.detectors.template.template import fit_template
from edge_clad.settings import PRESETS
from edge_clad.storage.database import reading
from tests.drawn import photos, unseen

QUICK = {"steps": 24, "scale_steps": 3, "drawn_defects": 4, "pix2pix_width": 4, "pix2pix_levels": 4}
GOOD = photos(0, 8, start=500)
BAD = [unseen(0, defect) for defect in ("scratch", "stain", "missing")]


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    station = Station.open(tmp_path_factory.mktemp("paper"))
    station.learn("gear", photos(0, 16), preset="paper", settings=QUICK)
    return station


@pytest.fixture
def paper(learned, tmp_path):
    return Station.open(shutil.copytree(learned.home, tmp_path / "home"))


def verdicts(station, images):
    return [result.verdict for result in station.inspect_many(images, "gear")]


def scores(station, images):
    return np.array([result.score for result in station.inspect_many(images, "gear")])


def gear(station):
    with reading(station.home) as stored:
        return stored.manifest().product("gear")


def test_good_parts_pass_in_other_light_too_and_defects_do_not(learned):
    relit = [cv2.convertScaleAbs(image, alpha=gain) for image, gain in zip(GOOD, (0.9, 1.1), strict=False)]
    assert verdicts(learned, GOOD + relit) == ["good"] * 10
    assert set(verdicts(learned, BAD)) == {"defect"}


def test_every_photo_counts_for_the_threshold_and_scores_as_a_new_one_would(learned):
    assert len(gear(learned).good_scores) == 16
    assert np.median(scores(learned, GOOD)) == pytest.approx(1, abs=0.1)


def test_a_further_product_moves_the_network_and_hardly_the_scores(paper):
    before, network = scores(paper, GOOD + BAD), gear(paper).network
    paper.learn("board", photos(1, 5))
    assert gear(paper).network != network
    assert scores(paper, GOOD + BAD) == pytest.approx(before, rel=0.02)


def test_an_update_makes_a_new_look_pass_and_keeps_the_old_one_and_the_defects(paper):
    def stamped(images):
        return [cv2.circle(image.copy(), (256, 180), 12, (200, 40, 40), cv2.FILLED) for image in images]

    assert set(verdicts(paper, stamped(GOOD[:3]))) == {"defect"}
    before = scores(paper, GOOD)
    paper.learn("gear", stamped(photos(0, 8, start=100)))
    assert set(verdicts(paper, stamped(GOOD[:3]))) == {"good"}
    assert (scores(paper, GOOD) < 1.02 * before).all()
    assert set(verdicts(paper, BAD)) == {"defect"}


def test_a_false_alarm_is_excused_without_training_and_other_defects_are_not(paper):
    network = gear(paper).network
    paper.correct("gear", BAD[1], "good")
    assert verdicts(paper, BAD) == ["defect", "good", "defect"] and gear(paper).network == network


def test_what_is_ignored_counts_for_nothing_and_its_edge_raises_no_alarm(paper):
    mask, blotted = np.zeros((512, 512), np.uint8), GOOD[0].copy()
    mask[150:230, 200:310], blotted[170:210, 230:280] = 255, 255
    assert verdicts(paper, [blotted]) == ["defect"]
    paper.set(task="gear", ignore=mask)
    assert verdicts(paper, [blotted]) == ["good"]


def test_the_published_switch_leaves_the_template_out():
    assert type(detector_for(PRESETS["paper"].changed({"pix2pix_as_published": True}))) is PixelDetector


def test_the_mixture_finds_the_gap_between_two_kinds_of_good_surprising():
    rows = torch.tensor(np.random.default_rng(0).normal(0, 0.3, (1, 2000, 2)), dtype=torch.float32)
    rows[:, ::2] += 5
    kinds, gap = fit_mixtures(rows, 4).surprises(torch.tensor([[[0, 0], [5, 5], [2.5, 2.5]]]))[0].amin(1).split(2)
    assert gap > 5 * kinds.max()


def test_updates_never_grow_a_template_past_its_limit_nor_drop_the_first_batch():
    rng, cells = np.random.default_rng(0), torch.ones(1, 1, GRID, GRID)
    residuals = [torch.tensor(rng.normal(size=(1, 2, GRID, GRID)), dtype=torch.float32)]
    first = template = fit_template(torch.zeros(1), torch.ones(1), residuals, cells, rng)
    for _ in range(20):
        template = template.widened(residuals, cells, rng)
    assert template.costs.shape == (1, 256) and torch.equal(template.centres[:, :32], first.centres)

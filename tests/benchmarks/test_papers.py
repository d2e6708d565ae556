import numpy as np
import pytest
import scipy.linalg
import torch

from benchmarks.papers.autoencoders import LatentCodec
from benchmarks.papers.cells import Cell, all_cells, clad_cell, headline_cells
from benchmarks.papers.data import draw_dataset, stream_folders
from benchmarks.papers.fid import frechet_distance, inception_features
from benchmarks.papers.results import Results
from benchmarks.papers.sizes import SIZES
from benchmarks.papers.study import main
from benchmarks.papers.tables import tables
from edge_clad.detectors.registry import DETECTORS
from edge_clad.training.run import Run
from tests.drawn import unseen

# One cell for each way through the benchmark: an autoencoder, SCALE's network, and either Inpaint.
FORTY = clad_cell("pixels", "forty")
CELLS = [Cell("vae", "generative"), Cell("sr", "degenerative"), FORTY, Cell("features", "thumbnails")]
COSTS = "costs-pixels-scale-1024k-seed0"


@pytest.fixture(scope="module")
def smoke(tmp_path_factory):
    out = tmp_path_factory.mktemp("papers")
    main(["--size", "smoke", "--out", str(out), "--only", "mnist", "sheet", COSTS, *(cell.name for cell in CELLS)])
    return out


def test_the_smoke_run_goes_from_photos_to_tables_and_figures(smoke):
    results, page = Results(smoke), (smoke / "report/tables.md").read_text()
    for cell in CELLS:
        run = results.of(cell)
        assert 0 < run["f1"] <= 1 and [len(row) for row in run["f1_matrix"]] == [1, 2]
        assert 0 < run["replay_bytes"] <= cell.budget_bytes and f"{run['f1']:.3f}" in page
    assert results.files[COSTS]["latency_ms"] > 0 and results.files["mnist"]["accuracy"]
    assert {path.stem for path in smoke.glob("report/*g")} == {"figure-5", "figure-6", "figure-7", "sweeps", "codecs"}


def test_the_planned_cells_have_valid_settings_and_fill_every_table(smoke):
    results = Results(smoke)
    for size in SIZES.values():
        assert {cell.settings(size).detector for cell in all_cells(size.seeds)} == set(DETECTORS)
    results.files |= {cell.name: results.of(CELLS[0]) for cell in all_cells(1)}
    results.files |= {f"costs-{cell.name}": results.files[COSTS] for cell in headline_cells()}
    assert [row for rows in tables(results).values() for row in rows() if "not run" in row] == []


def test_memories_compress_as_the_paper_says(smoke):
    run, view = Run.seeded(FORTY.settings(SIZES["smoke"]), 0, 1), np.zeros((256, 256, 3), np.uint8)
    latents = [view.size / len(LatentCodec(variational, None, run).encode(view)) for variational in (False, True)]
    assert [Results(smoke).of(FORTY)["compression"], *latents] == pytest.approx([1, 6, 192], rel=0.005)


def test_a_run_resumes_and_repeats_itself(smoke):
    before = {path: (path.stat().st_mtime_ns, path.read_text()) for path in smoke.glob("*.json")}
    (lost := smoke / "vae-generative-seed0.json").unlink()
    main(["--size", "smoke", "--out", str(smoke), "--only", *(cell.name for cell in CELLS)])
    assert [path for path, (written, _) in before.items() if path.stat().st_mtime_ns != written] == [lost]
    assert lost.read_text() == before[lost][1]


def test_results_of_other_data_are_never_mixed_in(smoke, tmp_path):
    with pytest.raises(SystemExit, match="other data"):
        main(["--size", "smoke", "--out", str(smoke), "--data", str(draw_dataset(tmp_path / "other"))])


def test_the_full_mvtec_gives_the_papers_ten_tasks_in_its_order(tmp_path):
    objects = [
        "bottle",
        "cable",
        "capsule",
        "hazelnut",
        "metal_nut",
        "pill",
        "screw",
        "toothbrush",
        "transistor",
        "zipper",
    ]
    for name in (*objects, "carpet", "grid", "leather", "tile", "wood"):
        (tmp_path / name / "test").mkdir(parents=True)
    assert [folder.name for folder in stream_folders(tmp_path)] == objects


def test_the_frechet_distance_is_the_textbooks():
    real, made = (np.random.default_rng(seed).normal(seed, 1 + seed, (50, 6)) for seed in (0, 1))
    a, b = np.cov(real.T), np.cov(made.T)
    expected = np.square(real.mean(0) - made.mean(0)).sum() + np.trace(a + b - 2 * scipy.linalg.sqrtm(a @ b).real)
    assert frechet_distance(real, made) == pytest.approx(expected)


def test_inception_gives_what_timm_gives():
    features = inception_features([unseen(0)], torch.device("cpu"))[0]
    assert features.reshape(8, -1).mean(1) == pytest.approx(
        [0.339, 0.258, 0.282, 0.267, 0.327, 0.337, 0.346, 0.358], rel=0.03
    )

import numpy as np
import pytest
import scipy.linalg
import torch

from benchmarks.papers.cells import all_cells, clad_cell
from benchmarks.papers.data import draw_dataset, stream_folders
from benchmarks.papers.fid import frechet_distance, inception_features
from benchmarks.papers.results import Results
from benchmarks.papers.study import main
from tests.drawn import unseen


@pytest.fixture(scope="module")
def smoke(tmp_path_factory):
    out = tmp_path_factory.mktemp("papers")
    main(["--size", "smoke", "--out", str(out), "--jobs", "2", "--only", "[!c]*", "cae*", "costs-*-scale-1024k-*"])
    return out


def test_the_smoke_run_fills_every_cell(smoke):
    results = Results(smoke)
    for cell in all_cells(1):
        run = results.of(cell)
        assert 0 < run["f1"] <= 1 and [len(row) for row in run["f1_matrix"]] == [1, 2]
        assert run["replay_bytes"] <= cell.budget_bytes
        assert (run["samples"] == 0) == (cell.memory in ("single", "none"))
    lines = (smoke / "report/tables.md").read_text().splitlines()
    assert [line for line in lines if "not run" in line and line.count("|") != 12] == []
    assert {path.stem for path in smoke.glob("report/*g")} == {"figure-5", "figure-6", "figure-7", "sweeps", "codecs"}


def test_memories_compress_as_the_paper_says(smoke):
    factors = [Results(smoke).of(clad_cell("pixels", memory))["compression"] for memory in ("forty", "cae", "vae")]
    assert factors == pytest.approx([1, 6, 192], rel=0.005)


def test_a_run_resumes_and_repeats_itself(smoke):
    before = {path: (path.stat().st_mtime_ns, path.read_text()) for path in smoke.glob("*.json")}
    (lost := smoke / "vae-vae-seed0.json").unlink()
    main(["--size", "smoke", "--out", str(smoke), "--jobs", "2", "--only", "vae-*"])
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

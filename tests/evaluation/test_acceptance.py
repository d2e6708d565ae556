import json
import re

import pytest
from scipy.stats import beta
from typer.testing import CliRunner

from edge_clad import EdgeCladError
from edge_clad.cli.app import app
from edge_clad.inference.confidence import rate_at_most
from tests.drawn import save, unseen


@pytest.mark.parametrize(("count", "total"), [(0, 1), (0, 59), (2, 228), (113, 491), (3000, 100_000)])
def test_the_bound_is_clopper_and_pearsons(count, total):
    assert rate_at_most(count, total) == pytest.approx(beta.ppf(0.95, count + 1, total - count), rel=1e-5)


def evaluate(*arguments):
    return CliRunner().invoke(app, ["evaluate", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture
def trial(station, tmp_path):
    """One photo of each label is mislabelled, so that there is one false reject and one miss."""
    names = {"ok/a": None, "ok/<i>b": "stain", "ng/stain/c": "stain", "ng/<script>/d": None}
    for name, defect in names.items():
        save(tmp_path / f"trial/{name}.png", unseen(0, defect))
    return tmp_path / "trial"


def test_the_report_leads_with_wrong_verdicts_shows_each_and_a_limit_sets_the_exit_status(trial, tmp_path):
    done = evaluate(trial, "--out", tmp_path / "r.html", "--max-false-rejects", "50%", "--max-missed", "0.1")
    assert done.exit_code == 1
    assert "False rejects: 1 of 2 (50.0%), at most 97.5% with 95% confidence\nMissed defects: 1 of 2" in done.stdout
    assert "limit 50%: met, but not with 95% confidence" in done.stdout and "limit 10%: NOT MET" in done.stdout
    page = (tmp_path / "r.html").read_text()
    assert re.findall(r"<figcaption>(.*)\n(\w+)", page) == [
        ("ng/&lt;script&gt;/d.png", "good"),
        ("ok/&lt;i&gt;b.png", "defect"),
    ]
    assert "<td>&lt;script&gt;</td><td>1 of 1 (100.0%)</td>" in page and "<td>stain</td><td>0 of 1" in page
    assert "<dd>NOT MET</dd>" in page and "<script" not in page and page.count("<polyline") == 2


def test_limits_that_are_met_exit_0_and_are_in_the_json(trial):
    done = evaluate(trial, "--json", "--max-missed", "50%")
    answer = json.loads(done.stdout.splitlines()[-1])
    assert (done.exit_code, [check["is_met"] for check in answer["checks"]], len(answer["photos"])) == (0, [True], 4)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--max-missed", "5"], "under 100%"),
        (["--max-missed", "nan"], "under 100%"),
        (["--max-missed", "few"], "not a rate"),
        (["--max-missed", "5%", "--out", "r.html"], "needs photos of bad parts"),
        (["--out", "station.db"], "HTML file"),
        (["--out", "nowhere/r.html"], "cannot write"),
    ],
)
def test_a_limit_or_a_report_that_cannot_be_is_refused(toy, tmp_path, monkeypatch, options, words):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "trial/good/a.png", unseen(0))
    with pytest.raises(EdgeCladError, match=words):
        evaluate("trial", *options)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["home", "trial"]

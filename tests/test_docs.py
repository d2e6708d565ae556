import re
from pathlib import Path

import pytest
import typer.main

from benchmarks.markdown import filled
from benchmarks.report import PAGES
from edge_clad.cli.app import app
from edge_clad.devices.profiles import Profile, load_profile
from edge_clad.settings import Settings
from tests.drawn import corner_mask, photos, save, save_all, unseen

DOCS = Path(__file__).parents[1] / "docs"


def example(page, language):
    return re.search(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.S)[1]


@pytest.mark.parametrize("name", typer.main.get_command(app).commands)
def test_every_command_and_option_is_documented(name):
    page = (DOCS / "commands.md").read_text()
    section = page.split(f"\n## {name}\n")[1].split("\n## ")[0]
    options = {each.opts[0] for each in typer.main.get_command(app).commands[name].params} - {
        "--home",
        "--device",
        "--provider",
    }
    assert [option for option in options if option.startswith("--") and option not in section] == []


def test_every_setting_is_documented():
    assert set(re.findall(r"^\| `(\w+)`", (DOCS / "settings.md").read_text(), re.M)) == set(Settings.model_fields)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_benchmark_tables_are_those_of_the_raw_results(page):
    assert filled(page.read_text(), PAGES[page]) == page.read_text()


def test_every_key_of_a_profile_is_documented_and_the_example_loads(tmp_path):
    page = (DOCS / "boards.md").read_text()
    assert [key for key in Profile.model_fields if f"`{key}`" not in page] == []
    (tmp_path / "line.toml").write_text(example("boards.md", "toml"))
    assert load_profile(tmp_path / "line.toml").ram_budget == 900e6


def test_every_endpoint_is_documented(serve):
    page = (DOCS / "line.md").read_text() + (DOCS / "records.md").read_text()
    assert [path for path in serve().get("/openapi.json").json()["paths"] if f"{path}`" not in page] == []


def test_every_link_leads_somewhere():
    for page in [*DOCS.glob("*.md"), *DOCS.parent.glob("*.md")]:
        for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
            linked = page.parent / (target or page.name)
            assert linked.exists(), (page.name, target)
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M) if anchor else []
            assert not anchor or anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def test_the_first_product_goes_as_written(run_here, brief_presets, device, monkeypatch, tmp_path):
    monkeypatch.setenv("EDGE_CLAD_DEVICE", str(device(preset="fast")))
    save_all(tmp_path / "bottle", photos(0, 10))
    for name, image in {"good": unseen(0), "scratched": unseen(0, "scratch"), "mask": 255 * corner_mask()}.items():
        save(tmp_path / f"{name}.png", image)
    commands = re.findall(r"^edge-clad (.*)", (DOCS / "first-product.md").read_text(), re.M)
    assert [run_here(*command.split()).returncode for command in commands] == [0, 0, 1, 0, 0, 0, 0, 0, 0]


def test_the_onnx_example_runs(station, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    station.export_onnx("bottle.onnx", "gear")
    for defect in (None, "stain"):
        exec(example("format.md", "python"), names := {"image": unseen(0, defect)})
        assert names["is_good"] == (defect is None)


def test_the_python_example_runs(brief_presets, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    save_all(tmp_path / "photos/good", photos(0, 5))
    save(tmp_path / "image.png", unseen(0, "stain"))
    exec(example("commands.md", "python"), {})
    assert capsys.readouterr().out.startswith("defect bottle")

import re
from pathlib import Path

import pytest
import typer.main

from benchmarks.report import PAGE, filled
from edge_clad.cli.app import app
from edge_clad.settings import Settings
from tests.drawn import photos, save, save_all, unseen

DOCS = Path(__file__).parents[1] / "docs"


@pytest.mark.parametrize("name", typer.main.get_command(app).commands)
def test_every_command_and_option_is_documented(name):
    page = (DOCS / "commands.md").read_text()
    section = page.split(f"\n## {name}\n")[1].split("\n## ")[0]
    options = {each.opts[0] for each in typer.main.get_command(app).commands[name].params} - {"--home"}
    assert [option for option in options if option.startswith("--") and option not in section] == []


def test_every_setting_is_documented():
    assert set(re.findall(r"^\| `(\w+)`", (DOCS / "settings.md").read_text(), re.M)) == set(Settings.model_fields)


def test_the_benchmark_tables_are_those_of_the_raw_results():
    assert filled(PAGE.read_text()) == PAGE.read_text()


def test_the_python_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    save_all(tmp_path / "photos/good", photos(0, 8))
    save(tmp_path / "image.png", unseen(0, "stain"))
    exec(re.search(r"```python\n(.*?)```", (DOCS / "commands.md").read_text(), re.S)[1], {})
    assert capsys.readouterr().out.startswith("defect bottle")

import base64
import json
import re
from contextlib import closing
from html import unescape

import cv2
import numpy as np
import pytest

from edge_clad import EdgeCladError
from edge_clad.imaging.files import read_image
from edge_clad.imaging.regions import Region
from edge_clad.line.result import Result
from edge_clad.records.defect_map import DefectMap
from edge_clad.records.downtime import Spells
from edge_clad.records.pictures import keep_picture, screen_pictures
from edge_clad.records.report import shift_report
from edge_clad.records.rows import Search
from edge_clad.results import InspectedPart
from edge_clad.storage.history import HistoryFile
from tests.belts import BOARD, cutout, frame
from tests.recorded import SIX_MS, history_of, noise, result

LOT = "<b>4711"


@pytest.fixture
def shift(toy):
    """100 results of the lot, of which 20 are defects and 5 strangers, and 10 results of another."""
    results = [
        *(result(id, "defect", score=2 + id / 10, lot=LOT, serial=f"S{id}", image=noise(id)) for id in range(1, 21)),
        *(result(id, "unknown", None, score=9.0, lot=LOT, image=noise(id)) for id in range(21, 26)),
        *(result(id, lot=LOT) for id in range(26, 101)),
        *(result(id, "defect", score=50.0, lot="other", image=noise(id)) for id in range(101, 111)),
    ]
    with closing(HistoryFile(toy.home)) as file:
        for each in (each for each in results if each.image is not None):
            keep_picture(file, each.id, {"gear"}, *screen_pictures(each.inspection, each.image))
        with file.writing() as connection:
            spells = Spells()
            for second in range(0, 120, 10):
                spells.note(connection, SIX_MS + 1000 * second, "no <camera>" if second in (30, 40) else "")
    return history_of(toy.home, results)


def sections(page):
    """The words of each, by title."""
    parts = re.split("</?h2>", page.decode().partition("<body>")[2])
    words = (unescape(" ".join(re.sub("<[^>]*>", " ", part).split())) for part in ["", *parts])
    return dict(zip(words, words, strict=True))


def test_the_report_of_a_lot(shift):
    page = shift_report(shift, Search(lot=LOT), "press 4")
    found = sections(page)
    assert found[""].startswith("Inspection report: press 4")
    assert found[""].endswith(f"lot {LOT}. Inspected 100 Good 75 Defect 20 Unknown 5 Error 0 Yield 75.00%")
    assert found["Products"].endswith("none recognised 5 0 0 5 0 0.00% gear 95 75 20 0 0 78.94%")
    assert found["Rejects by reason"] == "surface 20 (80%) stranger 5 (20%)"
    assert found["Where the defects lie"] == "gear: 20 defective parts, 20 of them at the reddest spot"
    assert re.findall(r"serial S(\d+)", found["The worst rejects"]) == [str(id) for id in range(20, 8, -1)]
    assert re.search(r"for 0:00:20, which is 20\.2% of the time.* 0:00:20 no <camera>$", found["Downtime"])
    assert b"<b>" not in page and b"<camera>" not in page and not re.search(rb'(src|href)="(?!data:)', page)
    places = read_image(base64.b64decode(re.search(rb'base64,([^"]*)', page)[1])).astype(int)
    assert (places[120, 360, 0] - places[120, 360, 2]) > 100 and np.ptp(places[360, 120]) < 10


def test_the_report_of_a_shift_lists_its_changes_even_if_nothing_was_inspected(shift, toy):
    toy.set(task="gear", threshold=2.5)
    found = sections(shift_report(shift, Search(since="1h"), "press 4"))
    assert found["Products"] == "Nothing was inspected." and "to 2.5" in found["Changes to the station"]
    assert "1:00:00 the station was not running" in found["Downtime"]
    with pytest.raises(EdgeCladError, match="check the lot"):
        shift_report(shift, Search(lot="4712"), "press 4")


def test_a_defect_has_one_place_on_the_part_however_the_part_lay():
    level = ((10, 10), (50, 10), (50, 20), (10, 20)), 0, Region(44, 12, 6, 6, 2)
    turned = ((40, 20), (40, 60), (30, 60), (30, 20)), 90, Region(32, 54, 6, 6, 2)
    places = DefectMap()
    for outline, angle, region in (level, turned):
        part = InspectedPart("defect", "surface", "gear", 2, 1.5, (region,), 0, 0, 64, 64, angle, outline)
        places.add(result(1, "defect", parts=(part,)).as_dict() | {"has_image": False})
    drawn = places.drawn(None, None).astype(int)
    assert places.most == 2 and drawn[240, 440, 0] - drawn[240, 440, 1] > 100 and np.ptp(drawn[240, 40]) == 0


def test_located_parts_keep_their_overlay_in_place_and_share_one_place_in_the_map(belt_station):
    spotted, places = cv2.circle(cutout(BOARD).copy(), (160, 155), 7, (255, 0, 0, 255), cv2.FILLED), DefectMap()
    for x, angle in ((250, 0), (480, 100), (700, -130)):
        image = cv2.resize(frame((spotted, x, 270, angle)), None, fx=2, fy=2)
        inspection = belt_station.inspect(image)
        places.add(Result(1, "", inspection, None).as_dict() | {"has_image": False})
        plain, overlay = (read_image(each).astype(int) for each in screen_pictures(inspection, image))
        spot = (cv2.getRotationMatrix2D((0, 0), -angle, 1)[:, :2] @ (50, 45) + (x, 270)) * 1280 / 960
        tinted = np.argwhere(np.abs(overlay - plain).max(2) > 30)[:, ::-1]
        assert (tinted.min(0) < spot).all() and (spot < tinted.max(0)).all() and np.ptp(tinted, axis=0).max() < 250
    assert places.most == 3


def test_the_commands(shift, toy, run_here, tmp_path):
    found = run_here("history", "--lot", LOT, "--verdict", "defect", "--limit", "2", "--json", "--pictures", "out")
    assert [json.loads(line)["serial"] for line in found.stdout.splitlines()] == ["S20", "S19"]
    assert (tmp_path / "out/19-overlay.jpg").read_bytes() == shift.picture(19, "overlay")
    assert len(run_here("history", "--csv").stdout.splitlines()) == 111
    refused = run_here("history", "--csv", "--since", "yesterday")
    assert (refused.returncode, refused.stdout) == (2, "") and "'yesterday' is not a time" in refused.stderr
    assert run_here("report", "--lot", "other", "--out", "lot.html").returncode == 0
    assert "Inspected 10 Good 0" in sections((tmp_path / "lot.html").read_bytes())[""]

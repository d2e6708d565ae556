"""The operator page, in a real Chromium. Most tests share one line, and each puts back what it changed."""

import re
import shutil

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from edge_clad.imaging.files import read_image
from tests.browsing import (
    DESKTOP,
    ENGINEER,
    OPERATOR,
    PHONE,
    TABLET,
    NetworkCamera,
    choose_product,
    drop,
    files,
    go_to,
    on_the_canvas,
    paint_over,
    painted_pixels,
    press,
)
from tests.drawn import photos, png, unseen
from tests.serving import EAGER, eventually, shared_server

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
expect.set_options(timeout=60_000)

MARKUP = '<img src=x onerror="oops()">&amp;/'
# The page's waits of one to three seconds, between its questions, take half a second.
HURRY = "const wait = setTimeout; window.setTimeout = (work, ms) => wait(work, ms >= 1000 && ms <= 3000 ? 500 : ms)"
STRANGER = np.kron(np.random.default_rng(0).integers(0, 255, (8, 8, 3), np.uint8), np.ones((64, 64, 1), np.uint8))


@pytest.fixture(scope="module")
def tab():
    """One for all tests, since opening a window costs more than most of them."""
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"]).new_page()
        tab.set_default_timeout(60_000)
        tab.add_init_script(HURRY)
        yield tab


@pytest.fixture(scope="module")
def camera():
    with NetworkCamera(unseen(0)) as camera:
        yield camera
        camera.show(None)
        camera.shutdown()


@pytest.fixture(scope="module")
def shared_line(learned_home, camera, tmp_path_factory):
    folder = tmp_path_factory.mktemp("line")
    (folder / "line.toml").write_text(f"learn_nice = 0\n[cameras.camera]\nsource = '{camera.url}'\ndelay_ms = 0\n")
    tokens = {"EDGE_CLAD_TOKEN": ENGINEER, "EDGE_CLAD_OPERATOR_TOKEN": OPERATOR}
    with shared_server(learned_home, folder, "--line", "line.toml", **tokens) as server:
        server.headers["Authorization"] = f"Bearer {ENGINEER}"
        server.patch("/products", json={"task": "gear", "false_rejects": 0.002}).raise_for_status()
        yield server


@pytest.fixture
def line(shared_line, camera):
    """A line with a camera and both tokens, which knows a gear and a board."""
    camera.show(unseen(0))
    shared_line.patch("/line", json={"task": None, "lot": None})
    eventually(lambda: shared_line.get("/line").json()["can_inspect"])
    return shared_line


@pytest.fixture
def pass_part(line, camera):
    """Puts a part under the camera, and triggers as a PLC would."""

    def shows(scene):
        if not (answer := line.get("/camera")).is_success:
            return False
        greys = (cv2.cvtColor(each, cv2.COLOR_RGB2GRAY) for each in (read_image(answer.content), scene))
        return cv2.blur(cv2.absdiff(*greys), (9, 9)).max() < 15

    def pass_part(scene, **query):
        camera.show(scene)
        eventually(lambda: shows(scene))
        return line.post("/trigger", params=query).json()

    return pass_part


@pytest.fixture
def visit(tab):
    complaints, urls = [], []
    listeners = {"pageerror": lambda error: complaints.append(error), "request": lambda sent: urls.append(sent.url)}
    for event, listener in listeners.items():
        tab.on(event, listener)

    def visit(server, token=ENGINEER):
        tab.set_viewport_size({"width": TABLET[0], "height": TABLET[1]})
        tab.goto(f"{server.url}/page/main.js")
        tab.evaluate("token => token ? sessionStorage.setItem('token', token) : sessionStorage.clear()", token)
        tab.goto(server.url)
        return tab

    yield visit
    tab.goto("about:blank")
    tab.unroute_all()
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert complaints == []
    assert [url for url in urls if not re.match(r"(blob:)?http://127\.0\.0\.1:|data:", url)] == []


def product(server, name):
    return next(each for each in server.get("/products").json()["tasks"] if each["name"] == name)


def test_green_is_only_for_the_part_in_the_picture(line, pass_part, visit):
    page = visit(line)
    verdict, picture = page.locator("#verdict"), page.locator("#view img")
    pass_part(unseen(0, "stain"))
    expect(verdict).to_have_text("DEFECT")
    expect(picture).to_be_visible()
    expect(page.locator("#view [data-verdict=defect] polygon")).to_be_visible()

    page.route("**/results/*/overlay?", lambda route: route.abort())
    pass_part(unseen(0))
    expect(verdict).to_have_text("GOOD")
    assert picture.count() == 0
    page.unroute("**/results/*/overlay?")
    expect(picture).to_be_visible()

    press(page, "Live view")
    expect(verdict).to_have_text("LIVE")
    expect(picture).to_be_visible()
    press(page, "Inspect now")
    expect(verdict).to_have_text("GOOD")

    page.locator(".tile").first.click()
    expect(page.locator("dialog .tag")).to_have_text("DEFECT")
    assert page.locator("dialog").bounding_box() == {"x": 0, "y": 0, "width": TABLET[0], "height": TABLET[1]}
    press(page, "Close")

    pass_part(unseen(0, "stain"))
    line.inspect(png(unseen(1)))
    page.reload()
    expect(verdict).to_have_text("DEFECT")


def test_the_banner_lets_a_good_verdict_lapse_and_parts_are_outlined(line, visit):
    page = visit(line)
    word = "async (given) => (await import('./page/run/banner.js')).bannerOf(given).word"
    good = {"verdict": "good", "task": "gear", "time": "2030-01-01T00:00:00Z", "counts": True, "parts": [], "views": []}
    at = page.evaluate("Date.parse", good["time"])

    def banner(now="2030-01-01T00:00:29Z", task=None, result=good, **seen):
        state = {"now": now, "task": task, "can_inspect": True, "cameras": []}
        return page.evaluate(word, {"line": state, "result": result, "faultAt": 0, "changeoverAt": 0} | seen)

    assert banner() == banner(task="gear", changeoverAt=at + 1) == banner(faultAt=at - 1) == "GOOD"
    assert banner("2030-01-01T00:00:31Z") == banner(task="board", changeoverAt=at + 1) == "READY"
    assert banner(faultAt=at + 1) == "READY"
    assert banner("2030-01-02T00:00:00Z", result=good | {"verdict": "defect"}) == "DEFECT"

    box = {"x": 10, "y": 20, "width": 30, "height": 40, "score": 1.0, "reason": None}
    parts = [box | {"verdict": "good", "outline": [[10, 20], [40, 20], [25, 60]]}]
    parts += [box | {"verdict": "unknown", "reason": "cut_off", "outline": []}]
    draw = "async (view) => (await import('./page/shared/picture.js')).outlined(null, view).innerHTML"
    drawn = page.evaluate(draw, {"width": 200, "height": 100, "parts": parts})
    outlines = re.findall(r'data-verdict="(\w+)"><polygon points="([^"]+)".*?>([^<>]+)</text>', drawn)
    assert outlines == [
        ("good", "10,20 40,20 25,60", "Good · 1.00"),
        ("unknown", "10,20 40,20 40,60 10,60", "Part cut off · 1.00"),
    ]


def test_a_lost_camera_is_a_fault_until_it_is_back_and_stops_a_series_with_the_reason(line, camera, pass_part, visit):
    page = visit(line)
    pass_part(unseen(0))
    expect(page.locator("#verdict")).to_have_text("GOOD")
    go_to(page, "Set-up")
    press(page, "Take")
    expect(page.locator(".shelf button").first).to_be_visible()
    camera.show(None)
    expect(page.locator(".tray").first).to_contain_text(re.compile(r"Took only \d+ of 30 photos\. The HTTP camera"))
    go_to(page, "Run")
    expect(page.locator("#verdict")).to_have_text("FAULT")
    go_to(page, "Products")
    expect(page.locator("#problems")).to_contain_text("camera")
    camera.show(unseen(0, "stain"))
    expect(page.locator("#problems")).to_be_hidden()
    go_to(page, "Run")
    expect(page.locator("#verdict")).to_have_text("READY")


def test_expect_is_the_lines_and_the_counts_follow(line, pass_part, visit):
    page = visit(line)
    with page.expect_response(lambda answer: answer.request.method == "PATCH"):
        page.select_option("#expected select", "board")
    page.reload()
    expect(page.locator("#expected select")).to_have_value("board")
    pass_part(unseen(0))
    expect(page.locator("#headline")).to_contain_text("gear, not board")
    counts = line.get("/history/counts", params={"since": "8h"}).json()
    expect(page.locator("#count-rejected")).to_have_text(str(counts["total"] - counts["good"]))
    expect(page.locator("#count-good")).to_have_text(str(counts["good"]))
    assert float(page.inner_text("#yield").rstrip("%")) == pytest.approx(100 * counts["yield"], abs=0.1)

    drift = [{"drifting": True, "message": "gear is getting darker"}, {"drifting": False, "message": "steady"}]
    page.route("**/drift?", lambda route: route.fulfill(json=drift))
    expect(page.locator("#drift")).to_have_text("Drift: Gear is getting darker.")


def test_a_mask_is_painted_on_its_own_product_and_undo_names_it(line, pass_part, visit):
    stained = unseen(0, "stain")
    rejected = pass_part(stained)
    assert rejected["verdict"] == "defect"
    pass_part(unseen(1), task="gear")
    page = visit(line)
    with page.expect_request(f"**/results/{rejected['id']}/overlay?"):
        choose_product(page, "gear")
    press(page, "Paint the mask")
    paint_over(page, rejected["regions"][0])
    page.get_by_label("Erase").check()
    paint_over(page, rejected["regions"][0])
    assert painted_pixels(page) == 0
    press(page, "Cancel")

    press(page, "Paint the mask")
    expect(page.get_by_label("Erase")).not_to_be_checked()
    touch = page.context.new_cdp_session(page)
    x, y = on_the_canvas(page, 10, 40)
    palm, finger, second = {"x": x, "y": y + 300, "radiusX": 50, "id": 0}, {"x": x, "y": y, "id": 1}, {"id": 2}
    touch.send("Input.dispatchTouchEvent", {"type": "touchStart", "touchPoints": [palm]})
    assert painted_pixels(page) == 0
    touch.send("Input.dispatchTouchEvent", {"type": "touchStart", "touchPoints": [palm, finger]})
    dot = eventually(lambda: painted_pixels(page))
    for kind, far in (("touchStart", 200), ("touchMove", 300)):
        touch.send(
            "Input.dispatchTouchEvent", {"type": kind, "touchPoints": [palm, finger, second | {"x": x + far, "y": y}]}
        )
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    assert 0 < painted_pixels(page) <= dot
    paint_over(page, rejected["regions"][0])
    press(page, "Save mask")
    expect(page.locator(".mask canvas")).to_be_visible()
    assert (product(line, "gear")["has_mask"], product(line, "board")["has_mask"]) == (True, False)
    assert line.inspect(png(stained), trial=True)["verdict"] == "good"

    press(page, "Undo the last")
    expect(page.locator("dialog")).to_contain_text(re.compile("mask", re.IGNORECASE))
    press(page, "Undo it")
    expect(page.locator("#message")).to_contain_text("Undone")
    assert not product(line, "gear")["has_mask"]

    press(page, "Paint on the part")
    page.locator("dialog canvas").click()
    press(page, "Save mask")
    expect(page.locator(".mask", has_text="Mask on the part").locator("canvas")).to_be_visible()
    expect(page.locator("#change-list")).to_contain_text("Changed gear: mask on the part added")
    kinds = [line.get("/products/ignore", params={"task": "gear", "on_part": each}) for each in (True, False)]
    assert [each.status_code for each in kinds] == [200, 404]
    assert not line.delete("/products/ignore?task=gear&on_part=true").json()["tasks"][0]["has_mask"]


def test_a_threshold_stays_with_its_product_and_automatic_keeps_the_configured_rate(line, visit):
    page, before = visit(line), product(line, "gear")["threshold"]
    slider, effect = page.get_by_label("Threshold"), page.locator(".effect")
    choose_product(page, "board")
    slider.press("End")
    expect(effect).to_contain_text("not applied yet")
    choose_product(page, "gear")
    expect(effect).to_contain_text(f"{before:.2f} (automatic, for 0.2% false rejects)")
    scale = [slider.get_attribute(end) for end in ("min", "max")]
    slider.press("End")
    press(page, "Apply")
    expect(effect).to_contain_text("set by hand")
    assert product(line, "gear")["threshold"] == float(scale[1])
    assert [slider.get_attribute(end) for end in ("min", "max")] == scale

    press(page, "Undo the last")
    expect(page.locator("dialog")).to_contain_text("gear")
    line.patch("/products", json={"task": "gear", "threshold": 1.9})
    press(page, "Undo it")
    expect(page.locator("#message.refusal")).to_be_in_viewport()
    assert product(line, "gear")["threshold"] == 1.9
    press(page, "Automatic")
    expect(effect).to_contain_text(f"{before:.2f} (automatic, for 0.2% false rejects)")


def test_an_operator_flags_what_an_engineer_then_corrects(line, pass_part, visit):
    pass_part(unseen(0), serial=MARKUP)
    pass_part(STRANGER, serial="stranger")
    page = visit(line, token=None)
    page.fill("#token", "wrong")
    press(page, "Sign in")
    expect(page.locator("#login-refusal")).to_contain_text("not one of this station's tokens")
    expect(page.locator("#app")).to_be_hidden()
    page.fill("#token", OPERATOR)
    press(page, "Sign in")
    expect(page.locator("#verdict")).to_have_text("UNKNOWN")
    expect(page.locator("#expected select")).to_be_disabled()
    expect(page.locator(".engineer:visible")).to_have_count(0)
    go_to(page, "History")
    page.get_by_label("Serial").fill(MARKUP)
    press(page, "Search")
    expect(page.locator("#found")).to_contain_text("1 result,")
    page.locator(".result-row", has_text=MARKUP).click()
    press(page, "Flag: this was a defect")
    expect(page.locator(".result-row")).to_contain_text("Flagged as defect")
    with page.expect_download() as download:
        press(page, "Close")
        press(page, "Download CSV")
    assert len(download.value.path().read_text().splitlines()) == 2

    page = visit(line)
    go_to(page, "History")
    page.locator(".result-row", has_text="stranger").click()
    expect(page.locator("dialog").get_by_label("Product")).to_have_value("")
    press(page, "Close")
    page.get_by_label("Show").select_option("Flagged")
    press(page, "Search")
    expect(page.locator("#found")).to_contain_text("1 result,")
    page.click(".result-row")
    expect(page.locator("dialog img")).to_be_visible()
    press(page, "Confirm the defect")
    expect(page.locator("dialog .mark")).to_have_text("Corrected to defect")
    expect(page.locator(".result-row")).to_contain_text("Corrected to defect")
    assert product(line, "gear")["confirmed_defects"] == 1
    assert line.post("/rollback").is_success


def test_every_screen_fits_a_desktop_a_tablet_and_a_phone(line, pass_part, visit):
    pass_part(STRANGER, serial="S" * 200)
    page = visit(line)
    spills = "main => main.scrollWidth > main.clientWidth || document.documentElement.scrollWidth > innerWidth"
    for width, height in (DESKTOP, TABLET, TABLET[::-1], PHONE):
        page.set_viewport_size({"width": width, "height": height})
        for screen, last in (("History", ".result-row"), ("Products", ".effect"), ("Set-up", ".tray"), ("Run", "img")):
            go_to(page, screen)
            expect(page.locator(f"main:visible {last}").first).to_be_visible()
            assert not page.locator("main:visible").evaluate(spills), (screen, width)
        expect(page.locator("#verdict")).to_have_text("UNKNOWN")
        expect(page.locator("#view")).to_be_in_viewport(ratio=1)
        assert page.locator("#banner").bounding_box()["height"] < height / 4
        assert page.locator("#verdict").bounding_box()["height"] > width / 12


def test_the_guided_set_up_of_a_name_that_looks_like_markup_and_a_station_that_goes_away(tiny, serve, visit):
    server = serve(*EAGER)
    page = visit(server, token=None)
    go_to(page, "Set-up")
    page.set_input_files("[data-field=photos] [type=file]", files(photos(1, 6)))
    drop(page, "#setup-screen", "dropped.png", png(unseen(1)[::8, ::8]))
    expect(page.locator(".tally").first).to_have_text("7 photos")
    page.get_by_title("Remove dropped.png").click()
    press(page, "See what was found")
    expect(page.locator("#message")).to_contain_text("Give the product a name")
    expect(page.locator("#message")).to_be_in_viewport(ratio=1)
    page.fill("#name", MARKUP)
    press(page, "See what was found")
    expect(page.locator("#finding img")).to_be_visible()
    press(page, "Learn")
    expect(page.locator("#lesson")).to_contain_text(f"Learned {MARKUP} from 6 photos", timeout=180_000)
    press(page, "Try it")
    page.set_input_files("#trial-photos", files([unseen(1)]))
    expect(page.locator(".trial .tag")).to_have_text("GOOD")
    assert server.get("/results").json() == []
    press(page, "Continue")
    press(page, f"Expect {MARKUP}")
    expect(page.locator("#expected select")).to_have_value(MARKUP)
    page.set_input_files("#photos", files([unseen(1)], "first"))
    expect(page.locator("#verdict")).to_have_text("GOOD")
    go_to(page, "History")
    expect(page.locator(".result-row")).to_contain_text("first-0.png")

    choose_product(page, MARKUP)
    page.fill("#budget", "20")
    press(page, "Change")
    expect(page.locator("#budget-use")).to_contain_text("of 20.0 MB")
    press(page, "Try a photo")
    choose_product(page, MARKUP)
    press(page, "Remove")
    press(page, "Remove for good")
    expect(page.locator("h2.name")).to_have_text("gear")
    go_to(page, "Run")
    expect(page.locator("#verdict")).to_have_text("FAULT")
    page.select_option("#expected select", "gear")
    drop(page, "#run-screen", "notes.png", b"text")
    expect(page.locator("#verdict")).to_have_text("ERROR")

    go_to(page, "Set-up")
    page.set_input_files("[data-field=photos] [type=file]", files(photos(0, 3, 50)))
    page.fill("#name", "gear")
    press(page, "See what was found")
    press(page, "Learn")
    expect(page.locator("#job")).to_contain_text("Learning gear")
    server.stop()
    expect(page.locator("#job")).to_be_hidden()
    go_to(page, "Run")
    expect(page.locator("#verdict")).to_have_text("OFFLINE")
    page.select_option("#expected select", "any product")
    expect(page.locator("#message")).to_contain_text("does not answer")
    serve("--port", server.base_url.port)
    expect(page.locator("#verdict")).to_have_text("READY")
    expect(page.locator("#message")).to_be_hidden()
    go_to(page, "Set-up")
    expect(page.locator("#lesson .refusal")).to_be_visible()
    press(page, "Back to the photos")
    expect(page.locator(".tally").first).to_have_text("3 photos")

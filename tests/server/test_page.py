"""The operator page, in a real Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.drawn import labelled, photos, png, save_video, unseen

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def visit(browser):
    context, complaints = browser.new_context(viewport={"width": 1440, "height": 900}), []

    def visit(server):
        page = context.new_page()
        page.on("dialog", lambda dialog: dialog.accept())
        page.on("pageerror", lambda error: complaints.append(error))
        page.on(
            "request", lambda sent: sent.url.removeprefix("blob:").startswith(server.url) or complaints.append(sent)
        )
        page.goto(server.url)
        return page

    yield visit
    context.close()
    assert complaints == []


def files(images):
    return [{"name": f"{index}.png", "mimeType": "image/png", "buffer": png(each)} for index, each in enumerate(images)]


def inspect(page, image, verdict):
    count = page.locator("#recent li").count()
    page.set_input_files("#photos", files([image]))
    expect(page.locator("#recent li")).to_have_count(count + 1)
    expect(page.locator("#verdict")).to_have_text(verdict)
    expect(page.locator("#picture")).to_be_visible()


def test_a_painted_mask_and_a_moved_threshold_change_the_verdict(station, serve, visit):
    page, serial = visit(serve()), labelled(0, 700, "S-4711")
    inspect(page, serial, "DEFECT")
    page.click("#mask-edit")
    page.locator("#brush").fill("22")
    box = page.locator("#paint").bounding_box()
    page.mouse.move(box["x"] + 2, box["y"] + 0.08 * box["height"])
    page.mouse.down()
    page.mouse.move(box["x"] + 0.24 * box["width"], box["y"] + 0.08 * box["height"])
    page.mouse.up()
    page.click("#mask-save")
    expect(page.locator("#paint")).to_be_hidden()
    inspect(page, serial, "GOOD")

    page.locator("#threshold").press("Home")
    expect(page.locator("#effect")).to_contain_text("(not applied yet) rejects 8 of 8")
    page.click("#threshold-save")
    expect(page.locator("#effect")).to_contain_text("set by hand")
    inspect(page, serial, "DEFECT")
    page.click("#rollback")
    expect(page.locator("#effect")).to_contain_text("automatic")


def test_teaching_and_correcting_with_a_name_that_looks_like_markup(tiny, serve, visit):
    page, name = visit(serve()), '<img src=x onerror="oops()">&amp;/'
    page.fill("#name", name)
    page.set_input_files("#uploads", files(photos(1, 6)))
    expect(page.locator("#job")).to_contain_text(f"Learned {name} from 6 photos")
    expect(page.locator("#shares tr").last).to_contain_text(name)
    inspect(page, unseen(1), "GOOD")
    page.get_by_role("button", name="This was a defect").click()
    page.select_option("#product", name)
    expect(page.locator("#effect")).to_contain_text("of 1 confirmed defects")
    assert page.locator("img").count() == 1


def test_a_token_a_camera_a_dropped_file_and_a_station_that_goes_away(tiny, serve, visit, tmp_path):
    save_video(tmp_path / "belt.avi", [unseen(0)])
    server = serve("--source", "belt.avi", EDGE_CLAD_TOKEN="0123456789abcdef")
    page = visit(server)
    page.fill("#token", "0123456789abcdef")
    page.press("#token", "Enter")
    page.check("#live")
    expect(page.locator("#picture")).to_be_visible()
    page.click("#trigger")
    expect(page.locator("#summary")).to_contain_text("gear")
    drop = "() => { const d = new DataTransfer(); d.items.add(new File(['text'], 'a.png')); return d; }"
    page.dispatch_event("#frame", "drop", {"dataTransfer": page.evaluate_handle(drop)})
    expect(page.locator("#verdict")).to_have_text("ERROR")
    expect(page.locator("#picture")).to_be_hidden()
    server.stop()
    expect(page.locator("#verdict")).to_have_text("OFFLINE")


@pytest.mark.parametrize("size", [(1920, 1080), (1024, 768), (768, 1024)])
def test_it_fits_the_screen_with_a_verdict_to_read_from_afar(toy, serve, visit, size):
    page = visit(serve())
    page.set_viewport_size({"width": size[0], "height": size[1]})
    inspect(page, unseen(0), "GOOD")
    assert page.evaluate("document.documentElement.scrollWidth") <= size[0]
    assert page.locator("#verdict").bounding_box()["height"] > 90

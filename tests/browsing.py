"""For tests of the operator page: a camera that can be unplugged, and what a user does on the page."""

import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
from playwright.sync_api import expect

from edge_clad.imaging.drawn import SIDE_PX
from edge_clad.imaging.files import encode_image
from tests.drawn import png

DESKTOP, TABLET, PHONE = (1920, 1080), (1024, 768), (390, 844)
ENGINEER, OPERATOR = "engineer-0123456789", "operator-0123456789"


class NetworkCamera(ThreadingHTTPServer):
    """Motion JPEG of the scene that it was last shown. With no scene, it hangs up."""

    def __init__(self, scene):
        super().__init__(("127.0.0.1", 0), _Stream)
        self.url = f"http://127.0.0.1:{self.server_port}/"
        self.sent = 0
        self.show(scene)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def show(self, scene):
        # Two frames that differ a little, as a live sensor's do.
        self.frames = [] if scene is None else [encode_image(np.maximum(scene, n) - n, ".jpg") for n in range(3)]


class _Stream(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        with suppress(ConnectionError):
            while frames := self.server.frames:
                self.server.sent += 1
                jpeg = frames[self.server.sent % len(frames)]
                head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
                self.wfile.write(head.encode() + jpeg + b"\r\n")
                time.sleep(0.06)

    def log_message(self, *arguments):
        pass


def files(images, stem="photo"):
    return [{"name": f"{stem}-{n}.png", "mimeType": "image/png", "buffer": png(each)} for n, each in enumerate(images)]


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def go_to(page, screen):
    page.locator("nav").get_by_text(screen).click()


def choose_product(page, name):
    go_to(page, "Products")
    page.locator("#product-list button", has_text=name).click()
    expect(page.locator(".effect")).to_contain_text("good photos")


def drop(page, selector, name, data):
    carry = "([name, bytes]) => { const d = new DataTransfer(); d.items.add(new File([new Uint8Array(bytes)], name)); return d }"  # noqa: E501
    page.dispatch_event(selector, "drop", {"dataTransfer": page.evaluate_handle(carry, [name, list(data)])})


def on_the_canvas(page, x, y):
    """Where a pixel of a drawn photo lies on the screen, while its mask is painted."""
    box = page.locator("dialog canvas").bounding_box()
    zoom = min(box["width"], box["height"]) / SIDE_PX
    middle_x, middle_y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    return middle_x + (x - SIDE_PX / 2) * zoom, middle_y + (y - SIDE_PX / 2) * zoom


def paint_over(page, region):
    y = region["y"] + region["height"] / 2
    page.get_by_label("Brush").fill("25")
    page.mouse.move(*on_the_canvas(page, region["x"], y))
    page.mouse.down()
    page.mouse.move(*on_the_canvas(page, region["x"] + region["width"], y), steps=3)
    page.mouse.up()


def painted_pixels(page):
    count = (
        "c => c.getContext('2d').getImageData(0, 0, c.width, c.height).data.filter((v, i) => i % 4 == 3 && v).length"
    )
    return page.locator("dialog canvas").evaluate(count)

"""The slow half of recording: the log, and the history's pictures."""

import queue
import threading
import time
from pathlib import Path

import cv2

from edge_clad.imaging.files import Pixels, encode_image, read_image
from edge_clad.line.outputs.losses import Losses
from edge_clad.line.result import Result
from edge_clad.records.intake import pass_over
from edge_clad.records.pictures import is_jpeg, keep_picture, known_products, read_for_screen, screen_pictures
from edge_clad.station import Station
from edge_clad.storage.history import HistoryFile
from edge_clad.storage.limit import allowed
from edge_clad.storage.log import Record, ResultLog, keep_pictures_of, products_in

MAX_WAITING = 5000
_MAX_WAITING_BYTES = 48 * 2**20
_GOOD_PICTURE_EVERY_S = 600
_LOG_JPEG_QUALITY = 95
_LARGEST_ORIGINAL = 1 / 16
"""Of the history's budget."""


class Archive:
    def __init__(self, station: Station, file: HistoryFile, losses: Losses) -> None:
        self._station, self._file, self._losses = station, file, losses
        self.log = ResultLog(station.home, station.device.log_budget)
        self._passed_over: Path | None = None
        self._queue, self._waiting_bytes, self._lock = queue.Queue[Result | None](), 0, threading.Lock()
        self._next_sample_at: dict[tuple[str | None, str | None], float] = {}

    def put(self, result: Result) -> None:
        """It never waits."""
        if self._queue.qsize() >= MAX_WAITING:
            self._losses.add("the card is too slow for the log")
            return
        if result.inspection.verdict == "good" and not self._is_sample(result):
            result = result.without_pictures()
        elif result.image_bytes and self._waiting_bytes > _MAX_WAITING_BYTES:
            self._losses.add("pictures come faster than they can be saved")
            result = result.without_pictures()
        with self._lock:
            self._waiting_bytes += result.image_bytes
        self._queue.put(result)

    def end(self) -> None:
        self._queue.put(None)

    def write_all(self) -> None:
        """Until `end`, and all that came before it."""
        for result in iter(self._queue.get, None):
            self._write(result)
            with self._lock:
                self._waiting_bytes -= result.image_bytes

    def keep_original(self, result: Result) -> None:
        """Keep a result's pictures now, with the image in its full size, from which it can still be corrected."""
        for view in (result, *result.views):
            if view.image is not None:
                pixels = read_image(view.image)
                original = view.image if isinstance(view.image, bytes) else encode_image(pixels, ".png")
                budget_bytes = allowed(self._station.home, "history", self._station.device.history_budget)
                fits = len(original) <= _LARGEST_ORIGINAL * budget_bytes
                self._keep(view, pixels, original if fits else None)

    def record(self, result: Result) -> Record:
        return result.as_dict() | {"station": self._station.device.station_name}

    def _is_sample(self, result: Result) -> bool:
        series, now = (result.inspection.task, result.camera), time.monotonic()
        if is_due := now >= self._next_sample_at.get(series, now):
            self._next_sample_at[series] = now + _GOOD_PICTURE_EVERY_S
        return is_due

    def _write(self, result: Result) -> None:
        image, inspection, jpeg = result.image, result.inspection, None
        with self._losses.counting():  # JPEG has no room for a side of over 65,500 pixels.
            # A JPEG is logged as it came, unless it is larger than its picture can explain.
            if is_jpeg(image) and len(image) <= inspection.height * inspection.width:
                jpeg = None if inspection.verdict == "good" else image
            elif image is not None and inspection.verdict != "good":
                image = read_image(image)
                jpeg = encode_image(image, ".jpg", cv2.IMWRITE_JPEG_QUALITY, _LOG_JPEG_QUALITY)
        with self._losses.counting():
            self._write_log(self.record(result), jpeg)
        with self._losses.counting(0):
            if self.log.segment and self.log.segment != self._passed_over:
                pass_over(self._file, self.log.segment)
                self._passed_over = self.log.segment
        for view in (result, *result.views):
            if view.image is not None:
                with self._losses.counting():
                    self._keep(view, image if image is not None and view.image is result.image else view.image)

    def _write_log(self, record: Record, jpeg: bytes | None) -> None:
        self.log.append(record, jpeg)
        # As for the history's pictures: the product may have been forgotten while this one waited.
        if jpeg and not products_in(record) <= (known := known_products(self._file)):
            keep_pictures_of(self._station.home, known)

    def _keep(self, view: Result, image: Pixels | bytes, original: bytes | None = None) -> None:
        pictures = screen_pictures(view.inspection, read_for_screen(view.inspection, image))
        keep_picture(self._file, view.id, products_in(view.inspection.as_dict()), *pictures, original)

"""Write results to the log on a thread of its own, so that a slow card never holds a verdict up."""

import logging
import queue
import threading
from dataclasses import replace

import cv2

from edge_clad.errors import ImageError
from edge_clad.imaging.files import encode_image, read_image
from edge_clad.line.line import Result
from edge_clad.storage.log import ResultLog

_MAX_WAITING = 1000
_MAX_WAITING_PICTURES = 4
_JPEG_QUALITY = 95


class Recorder:
    def __init__(self, log: ResultLog) -> None:
        self._log, self._queue = log, queue.Queue[Result | None](_MAX_WAITING)
        self._picture_room = threading.Semaphore(_MAX_WAITING_PICTURES)
        self.lost = 0
        """Results, or pictures of rejects, that could not be written."""
        self._thread = threading.Thread(target=self._write_all, daemon=True)
        self._thread.start()

    def __call__(self, result: Result) -> None:
        if self._queue.full():
            self.lost += 1
            return
        is_reject = result.inspection.verdict != "good" and result.image is not None
        keeps_picture = is_reject and self._picture_room.acquire(blocking=False)
        self.lost += is_reject and not keeps_picture
        inspection = replace(result.inspection, coarse_map=None)
        self._queue.put(replace(result, inspection=inspection, image=result.image if keeps_picture else None))

    def close(self) -> None:
        self._queue.put(None)
        self._thread.join()

    def _write_all(self) -> None:
        for result in iter(self._queue.get, None):
            try:
                self._log.append(result.as_dict(), self._picture(result))
            except OSError as error:
                if not self.lost:
                    logging.getLogger(__name__).error("cannot write the log: %s", error)
                self.lost += 1

    def _picture(self, result: Result) -> bytes | None:
        if result.image is None:
            return None
        try:
            return encode_image(read_image(result.image), ".jpg", cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY)
        except ImageError:  # JPEG has no room for a side of over 65,500 pixels.
            self.lost += 1
            return None
        finally:
            self._picture_room.release()

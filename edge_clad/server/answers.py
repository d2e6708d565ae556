"""A result as an HTTP answer, with its map and overlay if they are asked for."""

import base64
import io
import json
from collections.abc import Generator, Iterator
from dataclasses import replace

import anyio
import numpy as np
from fastapi import Response
from fastapi.responses import StreamingResponse
from numpy.lib import format as npy
from starlette.types import Message, Receive, Scope, Send

from edge_clad.imaging.files import encode_image
from edge_clad.line.result import Result

# A multiple of 3, so that the pieces of base64 join without padding.
_PIECE_BYTES = 3 * 2**18
_STALL_S = 30


class Answers:
    """The map of a 20 MP photo has 80 MB, so one is made at a time, and it is never whole in memory as text."""

    def __init__(self) -> None:
        self._turn = anyio.Lock()

    def __call__(self, result: Result, with_map: bool, with_overlay: bool) -> Response:
        if result.image is not None and (with_map or with_overlay):
            return _InTurn(_pieces(result, with_map, with_overlay), self._turn)
        return Response(json.dumps(result.as_dict()), 422 if result.inspection.error else 200, None, "application/json")


class _InTurn(StreamingResponse):
    def __init__(self, pieces: Generator[bytes, None, None], turn: anyio.Lock) -> None:
        super().__init__(pieces, media_type="application/json")
        self._pieces, self._turn = pieces, turn

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_unless_stalled(message: Message) -> None:
            patience.deadline = anyio.current_time() + _STALL_S
            await send(message)
            patience.deadline = float("inf")

        async with self._turn:
            with anyio.CancelScope() as patience:
                await super().__call__(scope, receive, send_unless_stalled)
            self._pieces.close()  # Which frees the map, even if the client has left.


def _pieces(result: Result, with_map: bool, with_overlay: bool) -> Generator[bytes, None, None]:
    inspection = replace(result.inspection)  # A copy, which takes its full-size map along when it goes.
    plain = {key: value for key, value in result.as_dict().items() if key != "map" or not with_map}
    yield json.dumps(plain).encode().removesuffix(b"}")
    if with_map:
        anomaly_map = np.ascontiguousarray(inspection.anomaly_map)
        npy.write_array_header_1_0(header := io.BytesIO(), npy.header_data_from_array_1_0(anomaly_map))
        yield from _data_url("map", "application/octet-stream", anomaly_map.data.cast("B"), header.getvalue())
    if with_overlay and result.image is not None:
        yield from _data_url("overlay", "image/png", memoryview(encode_image(inspection.overlay(result.image), ".png")))
    yield b"}"


def _data_url(key: str, media_type: str, data: memoryview, header: bytes = b"") -> Iterator[bytes]:
    first_bytes = _PIECE_BYTES - len(header)
    yield f', "{key}": "data:{media_type};base64,'.encode() + base64.b64encode(header + data[:first_bytes])
    for start in range(first_bytes, len(data), _PIECE_BYTES):
        yield base64.b64encode(data[start : start + _PIECE_BYTES])
    yield b'"'

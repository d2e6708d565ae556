"""Endpoints that inspect, and that show what was inspected."""

import asyncio
import base64
import io
import json
from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np
from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel

from edge_clad.imaging.files import Pixels, encode_image, read_image
from edge_clad.imaging.regions import Region
from edge_clad.imaging.views import resize
from edge_clad.line.line import Line, Result
from edge_clad.line.sources.frames import Frame
from edge_clad.results import Inspection, Verdict

IMAGE_BODY = {
    "requestBody": {
        "required": True,
        "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
    }
}
_SCREEN_PX = 1280

Expected = Annotated[str | None, Query(description="The product expected. Any other is never good.")]
WithMap = Annotated[bool, Query(alias="map", description="Add the map, as a data URL of a float32 .npy.")]
WithOverlay = Annotated[bool, Query(description="Add the overlay, as a data URL of a PNG.")]


class ResultObject(BaseModel):
    """What `edge-clad inspect --json` prints, with an id, a time and the trigger's id."""

    id: int
    time: str
    trigger: str | int | None
    image: str | None
    task: str | None
    recognised: str | None
    verdict: Verdict
    score: float | None
    threshold: float | None
    regions: list[Region]
    latency_ms: float
    map: str | None
    overlay: str | None = None
    error: str | None


def inspecting_routes(line: Line) -> APIRouter:
    router = APIRouter(tags=["inspecting"])

    @router.post("/inspect", response_model=ResultObject, openapi_extra=IMAGE_BODY)
    async def inspect(
        request: Request, task: Expected = None, with_map: WithMap = False, overlay: WithOverlay = False
    ) -> Response:
        """Inspect the image file that is the body. The verdict `error` comes with status 422."""
        if request.headers.get("content-type", "").startswith("multipart/"):
            raise HTTPException(415, "send the image file itself as the body, as curl's --data-binary does")
        result = await asyncio.wrap_future(line.submit(Frame(None, await request.body()), task))
        if with_map or overlay:
            return await run_in_threadpool(_answer, result, with_map, overlay)
        return _answer(result, False, False)

    @router.post("/trigger", response_model=ResultObject)
    def trigger(
        task: Expected = None, id: str | None = None, with_map: WithMap = False, overlay: WithOverlay = False
    ) -> Response:
        """Inspect a frame that the camera takes after this request. `id` comes back as `trigger`."""
        return _answer(line.trigger(task, id), with_map, overlay)

    @router.get("/camera", response_class=Response)
    def camera() -> Response:
        """What the camera sees, as a JPEG for a screen. Nothing is inspected."""
        return _jpeg(_for_screen(line.camera.grab()))

    @router.get("/results")
    def results() -> list[dict[str, Any]]:
        """The most recent, newest first. Those with `has_image` can be shown and corrected."""
        return [result.as_dict() | {"has_image": result.image is not None} for result in line.recent()]

    @router.get("/results/{id}/{picture}", response_class=Response)
    def result_picture(id: int, picture: Literal["image", "overlay"]) -> Response:
        """As a JPEG for a screen."""
        inspection, image = recent_image(line, id)
        shown = _for_screen(read_image(image))
        if picture == "overlay":
            shown = replace(inspection, height=shown.shape[0], width=shown.shape[1]).overlay(shown)
        return _jpeg(shown)

    return router


def recent_image(line: Line, id: int) -> tuple[Inspection, Pixels | bytes]:
    for result in line.recent():
        if result.id == id and result.image is not None:
            return result.inspection, result.image
    raise HTTPException(404, f"the image of result {id} is no longer held")


def _answer(result: Result, with_map: bool, with_overlay: bool) -> Response:
    answer, inspection = result.as_dict(), replace(result.inspection)  # A copy, which takes its full-size map along.
    if with_map and result.image is not None:
        np.save(file := io.BytesIO(), inspection.anomaly_map)
        answer["map"] = _data_url("application/octet-stream", file.getvalue())
    if with_overlay and result.image is not None:
        answer["overlay"] = _data_url("image/png", encode_image(inspection.overlay(result.image), ".png"))
    return Response(json.dumps(answer), 422 if inspection.error else 200, media_type="application/json")


def _data_url(media_type: str, data: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def _for_screen(image: Pixels) -> Pixels:
    zoom = _SCREEN_PX / max(image.shape)
    return image if zoom >= 1 else resize(image, *(max(8, round(side * zoom)) for side in image.shape[:2]))


def _jpeg(image: Pixels) -> Response:
    return Response(encode_image(image, ".jpg"), media_type="image/jpeg")

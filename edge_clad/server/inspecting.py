"""Endpoints that inspect, and that show what was inspected."""

import asyncio
from dataclasses import replace
from typing import Annotated, Any, Literal

from fastapi import APIRouter, HTTPException, Query, Response
from fastapi import Request as HttpRequest
from pydantic import BaseModel

from edge_clad.imaging.files import Pixels, encode_image, read_image
from edge_clad.imaging.regions import Region
from edge_clad.line.line import Line
from edge_clad.line.outputs.history import Recorder
from edge_clad.line.result import MAX_LABEL_LENGTH, MAX_RECENT, Origin, Passage, Request
from edge_clad.line.sources.frames import Frame
from edge_clad.records.pictures import SCREEN_PX, for_screen, read_for_screen
from edge_clad.results import InspectedPart, Verdict
from edge_clad.server.answers import Answers

IMAGE_BODY = {
    "requestBody": {
        "required": True,
        "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
    }
}
_JPEG = "image/jpeg"

Expected = Annotated[str | None, Query(description="The product expected. Any other is never good.")]
Label = Annotated[str | None, Query(max_length=MAX_LABEL_LENGTH, description="It comes back in the result.")]
WithMap = Annotated[bool, Query(alias="map", description="Add the map, as a data URL of a float32 .npy.")]
WithOverlay = Annotated[bool, Query(description="Add the overlay, as a data URL of a PNG.")]
CameraName = Annotated[str | None, Query(description="Default: the first.")]


class ResultObject(BaseModel):
    """What `edge-clad inspect --json` prints, and what the line knows of the part."""

    id: int
    time: str
    trigger: str | int | None
    origin: Origin
    uploaded: bool
    counts: bool
    camera: str | None
    exposed: str | None
    passage: Passage | None
    views: list["ResultObject"]
    image: str | None
    width: int
    height: int
    task: str | None
    recognised: str | None
    verdict: Verdict
    reason: str | None
    score: float | None
    threshold: float | None
    regions: list[Region]
    parts: list[InspectedPart]
    model: str | None
    serial: str | None
    lot: str | None
    latency_ms: float
    map: str | None
    overlay: str | None = None
    error: str | None


def inspecting_routes(line: Line, recorder: Recorder) -> APIRouter:
    router, answer = APIRouter(tags=["inspecting"]), Answers()

    @router.post("/inspect", response_model=ResultObject, openapi_extra=IMAGE_BODY)
    async def inspect(
        http: HttpRequest,
        task: Expected = None,
        serial: Label = None,
        lot: Label = None,
        name: Annotated[str | None, Query(max_length=1000, description="It comes back as `image`.")] = None,
        trial: Annotated[bool, Query(description="Answer only: record, count and publish nothing.")] = False,
        with_map: WithMap = False,
        overlay: WithOverlay = False,
    ) -> Response:
        """Inspect the image file that is the body. The verdict `error` comes with status 422."""
        if http.headers.get("content-type", "").startswith("multipart/"):
            raise HTTPException(415, "send the image file itself as the body, as curl's --data-binary does")
        request = Request("trial" if trial else "upload", task, None, serial, lot)
        result = await asyncio.wrap_future(line.upload(Frame(name, await http.body()), request))
        return answer(result, with_map, overlay)

    @router.post("/trigger", response_model=ResultObject)
    async def trigger(
        http: HttpRequest,
        task: Expected = None,
        id: str | None = None,
        serial: Label = None,
        lot: Label = None,
        with_map: WithMap = False,
        overlay: WithOverlay = False,
    ) -> Response:
        """Inspect frames that the cameras take after this request. `id` comes back as `trigger`."""
        if (await http.body()).strip() not in (b"", b"{}"):
            raise HTTPException(400, "a trigger has no body: give task, id, serial and lot in the query")
        result = await asyncio.wrap_future(line.trigger(Request("trigger", task, id, serial, lot)))
        return answer(result, with_map, overlay)

    @router.get("/camera", response_class=Response)
    def camera(camera: CameraName = None, full: bool = False) -> Response:
        """What a camera sees, as a JPEG for a screen or, with `full`, as a PNG to learn from. Nothing is inspected."""
        pixels = line.camera(camera).snapshot()
        return Response(encode_image(pixels, ".png"), media_type="image/png") if full else _jpeg(for_screen(pixels))

    @router.get("/results")
    def results(limit: Annotated[int, Query(ge=1)] = MAX_RECENT) -> list[dict[str, Any]]:
        """The most recent, newest first. Those with `has_image` still have their picture in memory."""
        line.supervisor.drop_forgotten()
        return [each.as_dict() | {"has_image": each.image is not None} for each in line.recent.newest_first()[:limit]]

    @router.get("/results/{id}/{picture}", response_class=Response)
    def result_picture(
        id: int,
        picture: Literal["image", "overlay"],
        px: Annotated[int, Query(ge=16, le=4096, description="The longer side, at most.")] = SCREEN_PX,
    ) -> Response:
        """As a JPEG, from memory or from the history."""
        line.supervisor.drop_forgotten()
        if (result := line.recent.find(id)) and result.image is not None:
            shown = read_for_screen(result.inspection, result.image, px)
            if picture == "overlay" and result.inspection.coarse_map is not None:
                shown = replace(result.inspection, height=shown.shape[0], width=shown.shape[1]).overlay(shown)
            return _jpeg(shown)
        if kept := recorder.history.picture(id, picture):
            return _jpeg(for_screen(read_image(kept), px)) if px < SCREEN_PX else Response(kept, media_type=_JPEG)
        raise HTTPException(404, f"the picture of result {id} is no longer kept")

    return router


def _jpeg(image: Pixels) -> Response:
    return Response(encode_image(image, ".jpg"), media_type=_JPEG)

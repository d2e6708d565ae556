"""Endpoints that learn, each as a job in the background."""

import io
import shutil
from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Literal

from fastapi import APIRouter, File, HTTPException, Query, UploadFile

from edge_clad.imaging.files import encode_image
from edge_clad.learning.requests import MAX_TILES, check_name, require_learning
from edge_clad.line.jobs import Gather, Job, Jobs
from edge_clad.line.line import Line
from edge_clad.line.outputs.history import Recorder
from edge_clad.line.sources.camera import Camera
from edge_clad.line.sources.opening import captured
from edge_clad.server.inspecting import CameraName
from edge_clad.settings import Preset
from edge_clad.work import Progress

Photos = Annotated[list[UploadFile] | None, File(description="Image files, up to 1,000.")]


def teaching_routes(line: Line, jobs: Jobs, recorder: Recorder) -> APIRouter:
    router = APIRouter(tags=["teaching"])

    @router.post("/learn", status_code=202)
    def learn(
        task: str,
        photos: Photos = None,
        frames: Annotated[int | None, Query(ge=1, le=1000, description="Take so many from the camera.")] = None,
        interval_s: Annotated[float, Query(ge=0, le=600, description="Between those frames.")] = 1.0,
        camera: CameraName = None,
        preset: Preset | None = None,
        tiles: Annotated[int | None, Query(ge=1, le=MAX_TILES)] = None,
    ) -> Job:
        """Learn or update a product, from uploaded photos of good parts or from the camera."""
        check_name(task)
        require_learning(line.station.device)
        if bool(photos) == bool(frames):
            raise HTTPException(400, "give either files named `photos`, or `frames`")
        jobs.require_idle()
        gather = _uploaded(photos) if photos else _from_camera(line.camera(camera), frames or 0, interval_s)
        return jobs.start("learn", task, gather, preset=preset, tiles=tiles)

    @router.post("/correct", status_code=202)
    def correct(
        task: str,
        verdict: Annotated[Literal["good", "defect"], Query(alias="as")],
        photos: Photos = None,
        result: Annotated[int | None, Query(description="The id of a result whose picture is kept.")] = None,
    ) -> Job:
        """Say what parts really were: those in the uploaded photos, or that of a recent result."""
        line.station.status(prove=False).task(task)
        if bool(photos) == (result is not None):
            raise HTTPException(400, "give either files named `photos`, or `result`")
        jobs.require_idle()
        if result is None:
            return jobs.start(verdict, task, _uploaded(photos or []))
        photo = UploadFile(io.BytesIO(original(result)), filename=f"result {result}")
        return jobs.start(verdict, task, _uploaded([photo]), partial(recorder.mark_corrected, result, verdict))

    def original(id: int) -> bytes:
        """Never the history's picture for a screen, whose artefacts would be learned."""
        line.supervisor.drop_forgotten()
        if (result := line.recent.find(id)) and result.image is not None:
            return result.image if isinstance(result.image, bytes) else encode_image(result.image, ".png")
        if kept := recorder.original(id):
            return kept
        raise HTTPException(404, f"the full-size picture of result {id} is no longer kept: show the part again")

    @router.get("/job")
    def job() -> Job | None:
        """The running job, with its progress, or else the last."""
        return jobs.latest

    @router.delete("/job")
    def cancel() -> Job | None:
        """Stop the running job."""
        jobs.cancel()
        return jobs.latest

    return router


def _uploaded(photos: list[UploadFile]) -> Gather:
    """Copied now, since uploads end with their request. Their names never become paths."""
    folder, names = TemporaryDirectory(prefix="edge-clad-"), {}
    for number, photo in enumerate(photos, start=1):
        names[path := Path(folder.name, f"{number}.upload")] = photo.filename or f"photo {number}"
        with path.open("wb") as file:
            shutil.copyfileobj(photo.file, file)

    def gather(stack: ExitStack, progress: Progress) -> Mapping[Path, str]:
        stack.enter_context(folder)
        return names

    return gather


def _from_camera(camera: Camera, frames: int, interval_s: float) -> Gather:
    def gather(stack: ExitStack, progress: Progress) -> Mapping[Path, str]:
        return {path: path.stem for path in stack.enter_context(captured(camera, frames, interval_s, progress))}

    return gather

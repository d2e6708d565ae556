"""Endpoints that learn, each as a job in the background."""

import base64
import io
import shutil
import threading
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, File, HTTPException, Query, Request, UploadFile

from edge_clad.errors import EdgeCladError
from edge_clad.imaging.files import encode_image
from edge_clad.learning.requests import MAX_TILES, check_name, require_learning
from edge_clad.line.collecting import collected
from edge_clad.line.jobs import Job, Jobs, renamed
from edge_clad.line.line import Line
from edge_clad.line.outputs.history import Recorder
from edge_clad.line.sources.opening import captured
from edge_clad.server.inspecting import CameraName
from edge_clad.settings import Preset
from edge_clad.work import Progress

Photos = Annotated[list[UploadFile] | None, File(description="Image files, up to 1,000.")]
Locate = Literal["auto", "on", "off"]
_FIELDS = {"/learn": ("photos", "empty", "defects"), "/preview": ("photos", "empty"), "/correct": ("photos",)}


@dataclass(frozen=True)
class Preview:
    finding: str
    sheet: str
    """A contact sheet of the parts, as a data URL."""


def teaching_routes(line: Line, jobs: Jobs, recorder: Recorder) -> APIRouter:
    router = APIRouter(tags=["teaching"], dependencies=[Depends(_require_known_fields)])
    previewing = threading.Lock()

    @router.post("/learn", status_code=202)
    def learn(
        task: str,
        photos: Photos = None,
        empty: Photos = None,
        defects: Photos = None,
        frames: Annotated[int | None, Query(ge=1, le=1000, description="Take so many from the camera.")] = None,
        interval_s: Annotated[float, Query(ge=0, le=600, description="Between those frames.")] = 1.0,
        track: Annotated[bool, Query(description="Take one of each part that passes, and not at intervals.")] = False,
        camera: CameraName = None,
        locate: Locate = "auto",
        preset: Preset | None = None,
        tiles: Annotated[int | None, Query(ge=1, le=MAX_TILES)] = None,
    ) -> Job:
        """Learn or update a product, from uploaded photos of good parts or from the camera.

        `empty` are photos of the scene with no part, and `defects` of bad parts.
        """
        check_name(task)
        require_learning(line.station.device)
        if bool(photos) == bool(frames) or (track and photos):
            raise HTTPException(400, "give either files named `photos`, or `frames`, which `track` needs")
        jobs.require_idle()
        source, uploads = line.camera(camera) if frames else None, _Uploads()
        good, bare, bad = map(uploads.add, (photos, empty, defects))

        def gather(stack: ExitStack, progress: Progress) -> tuple[list[Path], Mapping[Path, str]]:
            stack.enter_context(uploads.folder)
            if not (source and frames):
                return good, uploads.names
            taking = collected(source, frames, progress) if track else captured(source, frames, interval_s, progress)
            taken = stack.enter_context(taking)
            return taken, uploads.names | {path: path.stem for path in taken}

        locate = "on" if track and locate == "auto" else locate
        return jobs.start("learn", task, gather, locate=locate, preset=preset, tiles=tiles, empty=bare, defects=bad)

    @router.post("/preview")
    def preview(photos: Photos = None, empty: Photos = None, locate: Locate = "auto") -> Preview:
        """What `/learn` would decide about a new product's parts. Nothing is learned."""
        if not photos:
            raise HTTPException(400, "give files named `photos`")
        with previewing, (uploads := _Uploads()).folder:
            try:
                finding, sheet = line.station.preview(uploads.add(photos), locate=locate, empty=uploads.add(empty))
            except EdgeCladError as error:
                raise EdgeCladError(renamed(str(error), uploads.names)) from None
        return Preview(finding, f"data:image/jpeg;base64,{base64.b64encode(encode_image(sheet, '.jpg')).decode()}")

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
        if result is not None:
            photos = [UploadFile(io.BytesIO(original(result)), filename=f"result {result}")]
        paths = (uploads := _Uploads()).add(photos)

        def gather(stack: ExitStack, progress: Progress) -> tuple[list[Path], Mapping[Path, str]]:
            stack.enter_context(uploads.folder)
            return paths, uploads.names

        def mark() -> None:
            if result is not None:
                recorder.mark_corrected(result, verdict)

        return jobs.start(verdict, task, gather, mark)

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


async def _require_known_fields(request: Request) -> None:
    """Bad parts under a mistyped name would else be dropped without a word."""
    known = _FIELDS.get(request.scope["route"].path, ())
    for field in await request.form():
        if field not in known:
            raise HTTPException(400, f"there is no form field {field!r}: this request takes {', '.join(known)}")


class _Uploads:
    """Copies, since uploads end with their request. Their names never become paths."""

    def __init__(self) -> None:
        self.folder = TemporaryDirectory(prefix="edge-clad-")
        self.names: dict[Path, str] = {}

    def add(self, photos: list[UploadFile] | None) -> list[Path]:
        paths = []
        for number, photo in enumerate(photos or (), start=len(self.names) + 1):
            paths.append(path := Path(self.folder.name, f"{number}.upload"))
            self.names[path] = photo.filename or f"photo {number}"
            with path.open("wb") as file:
                shutil.copyfileobj(photo.file, file)
        return paths

"""Endpoints that show and change products. A name is a query parameter, since it may hold a slash."""

from dataclasses import asdict, dataclass
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import ConfigDict

from edge_clad.imaging.files import encode_image
from edge_clad.line.jobs import Jobs
from edge_clad.line.line import Line
from edge_clad.records.pictures import for_screen
from edge_clad.results import Status, Storage
from edge_clad.server.inspecting import IMAGE_BODY
from edge_clad.settings import Frozen
from edge_clad.storage.database import reading

OnPart = Annotated[bool, Query(description="The mask that moves with the part, as /products/aligned shows it.")]


class Change(Frozen):
    """As `edge-clad set` takes them."""

    model_config = ConfigDict(defer_build=False)  # Built at the first request, it would warn in the log.

    budget: int | str | None = None
    limit: int | str | None = None
    task: str | None = None
    threshold: float | Literal["auto"] | None = None
    false_rejects: float | None = None


@dataclass(frozen=True)
class Scores:
    good: list[float]
    """Of the photos that set the threshold."""
    defects: list[float]


@dataclass(frozen=True)
class Undo:
    id: str
    what: str


def product_routes(line: Line, jobs: Jobs) -> APIRouter:
    router, station = APIRouter(tags=["products"]), line.station
    idle = [Depends(jobs.require_idle)]

    @router.get("/products")
    def products() -> Status:
        """What `edge-clad status --json` prints."""
        return station.status()

    @router.patch("/products", dependencies=idle)
    def change(change: Change) -> Status:
        """Change the replay budget, the limit on all that is stored, or a product's threshold."""
        station.set(**dict(change))
        return station.status()

    @router.delete("/products", dependencies=idle)
    def forget(task: str) -> Status:
        """Erase a product and its photos. This cannot be undone."""
        station.forget(task)
        line.supervisor.drop_forgotten()
        return station.status()

    @router.get("/storage")
    def storage() -> Storage:
        """What takes the room in the station's folder, and the limit on all of it."""
        return station.storage()

    @router.get("/products/scores")
    def scores(task: str) -> Scores:
        """The scores behind a product's threshold."""
        with reading(station.home) as stored:
            product = stored.manifest().product(task)
        return Scores(list(product.good_scores.values()), list(product.defect_scores.values()))

    @router.get("/products/ignore", response_class=Response)
    def mask(task: str, on_part: OnPart = False) -> Response:
        """A PNG that is white where the product is not inspected."""
        with reading(station.home) as stored:
            product = stored.manifest().product(task)
            if not (digest := product.part_ignore if on_part else product.ignore):
                raise HTTPException(404, f"{task!r} has no such mask")
            return Response(stored.blob(digest), media_type="image/png")

    @router.put("/products/ignore", dependencies=idle, openapi_extra=IMAGE_BODY)
    async def set_mask(request: Request, task: str, roi: bool = False, on_part: OnPart = False) -> Status:
        """The body marks what to ignore or, with `roi`, what alone to inspect."""
        marks = await request.body()
        ignored, watched = (None, marks) if roi else (marks, None)
        await run_in_threadpool(station.set, task=task, ignore=ignored, roi=watched, on_part=on_part)
        return await run_in_threadpool(station.status)

    @router.delete("/products/ignore", dependencies=idle)
    def remove_mask(task: str, on_part: OnPart = False) -> Status:
        """Inspect that region again."""
        station.set(task=task, ignore=False, on_part=on_part)
        return station.status()

    @router.post("/products/aligned", response_class=Response, openapi_extra=IMAGE_BODY)
    async def aligned(request: Request, task: str) -> Response:
        """The most central part in the body's photo, turned to the product's pose, as a JPEG."""
        photo = await request.body()
        jpeg = await run_in_threadpool(lambda: encode_image(for_screen(station.aligned(photo, task)), ".jpg"))
        return Response(jpeg, media_type="image/jpeg")

    @router.get("/rollback")
    def last_change() -> Undo | None:
        """What would be undone."""
        change = station.status(prove=False).last_change
        return Undo(change.id, change.summary) if change else None

    @router.post("/rollback", dependencies=idle)
    def rollback(id: Annotated[str | None, Query(description="Undo no other change.")] = None) -> dict[str, Any]:
        """Undo the last change. The answer is the status, with `undone`."""
        change = station.rollback(id)
        return asdict(station.status()) | {"undone": Undo(change.id, change.summary)}

    return router

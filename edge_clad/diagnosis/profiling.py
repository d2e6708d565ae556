"""What a station costs on this machine, and whether that fits the chosen board."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean

import cv2
import numpy as np

from edge_clad.detectors.registry import detector_for
from edge_clad.devices.governor import ram_budget_bytes
from edge_clad.diagnosis.timing import Timing, time_inspections
from edge_clad.imaging.drawn import Part
from edge_clad.imaging.files import Pixels, encode_image, read_image
from edge_clad.imaging.views import resize
from edge_clad.inference.framing import Framing
from edge_clad.learning.plan import Job, candidate_plans, photo_bytes
from edge_clad.parts import Frame
from edge_clad.replay.codecs import plain_codec
from edge_clad.settings import Settings
from edge_clad.station import Station
from edge_clad.storage.database import FILE_NAME, read_blob, reading

COMFORTABLE_SAMPLES = 7
"""For one product: five to replay, and the two check samples without which the guard leaves it on an old network."""

_PHOTO_PX = 1024
_MEASURED_VIEWS = 16


@dataclass(frozen=True)
class ProductBytes:
    name: str
    samples: int
    replay_bytes: int
    model_bytes: int
    """Its adapter, masks and locator, and its network if no other product uses that."""


@dataclass(frozen=True)
class Capacity:
    codec: str
    sample_bytes: int
    samples: int
    products: int
    """With `COMFORTABLE_SAMPLES` each."""
    most_products: int
    """With the two samples that each needs."""


@dataclass(frozen=True)
class Fit:
    what: str
    value: float
    limit: float | None
    unit: str
    fits: bool


@dataclass(frozen=True)
class Costs:
    device: str
    provider: str | None
    threads: int
    photos: str
    """What was timed."""
    products: tuple[ProductBytes, ...]
    replay_bytes: int
    budget_bytes: int
    model_bytes: int
    spare_model_bytes: int
    file_bytes: int
    inspecting: Timing
    learning_bytes: int
    """An estimate: the planned peak of a `learn` from `max_photos` such photos."""
    capacity: tuple[Capacity, ...]
    checks: tuple[Fit, ...]
    fits: bool


def profile_station(station: Station, images: Sequence[Path], budget_bytes: int | None) -> Costs:
    """`budget_bytes` is the one to work the capacity out for, if not the station's."""
    with reading(station.home) as stored:
        manifest, blobs, samples = stored.manifest(), stored.blob_sizes(), stored.all_samples()
    settings, status, device = manifest.require_models().settings, station.status(), station.device

    detector, read = detector_for(settings), partial(read_blob, station.home)
    framings = [Framing.load(product, detector, read) for product in manifest.products]
    # Thumbnails would pack far better than photos do, so they cannot stand in for them.
    stand_ins = {
        name: [plain_codec(settings).decode(each.data) for each in own[:3] if each.role == "replay"]
        for name, own in samples.items()
        if settings.replay != "scale"
    }
    whole_views = {each.name: stand_ins.get(each.name, []) for each in manifest.products if each.tiles == 1}
    photos: list[tuple[Path | bytes, str | None]] = [(path, None) for path in images] or [
        (encode_image(_stand_in_photo(each, whole_views.get(each.product.name, ())), ".png"), each.product.name)
        for each in framings
    ]
    timing = time_inspections(station, photos)
    views = [_view_of(read_image(image), framings) for image in images[:_MEASURED_VIEWS]] or [
        view for own in stand_ins.values() for view in own
    ][:_MEASURED_VIEWS]
    views = views or [detector.view(_drawn())]

    ram_bytes, tiles = ram_budget_bytes(device), max(product.tiles for product in manifest.products)
    largest, held = photo_bytes([photo for photo, _ in photos]), max(1, sum(map(len, samples.values())))
    job = Job(settings.max_photos, largest, tiles, held, 2 * manifest.budget_bytes, timing.idle_bytes)
    peaks = [plan.peak_bytes for plan in candidate_plans(settings, station.threads, job)]
    learning_bytes = next((peak for peak in peaks if peak <= ram_bytes), peaks[-1])
    checks = (
        _fit("replay budget", manifest.budget_bytes, device.replay_budget, "B"),
        _fit("memory, inspecting", timing.peak_bytes, ram_bytes, "B"),
        *([_fit("memory, learning (estimate)", learning_bytes, ram_bytes, "B")] if device.learns else []),
        _fit("latency, p99", timing.stages[-1].p99_ms, device.latency_budget_ms, "ms"),
    )
    users = Counter(product.network for product in manifest.products)
    return Costs(
        device=device.name,
        provider=status.provider,
        threads=station.threads,
        photos=f"{len(images)} given photo(s)" if images else "stand-in PNGs",
        products=tuple(
            ProductBytes(
                task.name,
                task.samples,
                task.replay_bytes,
                sum(blobs[digest] for digest in each.own_blobs()) + blobs[each.network] * (users[each.network] == 1),
            )
            for task, each in zip(status.tasks, manifest.products, strict=True)
        ),
        replay_bytes=status.replay.used_bytes,
        budget_bytes=budget_bytes or manifest.budget_bytes,
        model_bytes=status.model_bytes,
        spare_model_bytes=status.spare_model_bytes,
        file_bytes=(station.home / FILE_NAME).stat().st_size,
        inspecting=timing,
        learning_bytes=learning_bytes,
        capacity=tuple(
            _capacity(settings.changed({"replay": codec}), views, budget_bytes or manifest.budget_bytes)
            for codec in ("webp", "raw", "scale")
        ),
        checks=checks,
        fits=all(check.fits for check in checks),
    )


def _stand_in_photo(framing: Framing, views: Sequence[Pixels]) -> Pixels:
    """A located product's is a part on its own background, at the size of its photos. Else it would not be read."""
    if not (locator := framing.locator):
        return resize(views[0] if views else _drawn(), _PHOTO_PX, _PHOTO_PX)
    background, (height, width) = locator.backgrounds[0], locator.size_px
    scene = resize(background.picture, *background.frame_px)
    plain = np.full((height, width, 3), 255 * (scene.mean() < 128), np.uint8)
    part, cover = (
        resize(views[0], height, width) if views else plain,
        cv2.resize(locator.usual, (width, height)).round(),
    )
    centring = np.array([[1, 0, (scene.shape[1] - width) // 2], [0, 1, (scene.shape[0] - height) // 2]], float)
    part, cover = (cv2.warpAffine(each, centring, scene.shape[1::-1]) for each in (part, cover))
    return cv2.blendLinear(part, scene, cover, 1 - cover)


def _view_of(image: Pixels, framings: Sequence[Framing]) -> Pixels:
    """As it would be stored: the first part that any product finds in it, or else the frame."""
    frame = Frame(image)
    parts = (each.view(frame, found) for each in framings for found in each.find(frame) if found.kind == "part")
    return next(parts, framings[0].view(frame, None))


def _drawn() -> Pixels:
    return Part(1).photo(np.random.default_rng(0))[0]


def _fit(what: str, value: float, limit: float | None, unit: str) -> Fit:
    return Fit(what, value, limit, unit, limit is None or value <= limit)


def _capacity(settings: Settings, views: Sequence[Pixels], budget_bytes: int) -> Capacity:
    sample_bytes = round(fmean(len(plain_codec(settings).encode(view)) for view in views))
    samples = budget_bytes // sample_bytes
    return Capacity(settings.replay, sample_bytes, samples, samples // COMFORTABLE_SAMPLES, samples // 2)

"""Decide whether a product is judged as parts or as whole frames, and teach it to find its parts."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Literal, get_args

import numpy as np

from edge_clad.errors import EdgeCladError
from edge_clad.imaging.files import Pixels, Source, path_of, read_image
from edge_clad.imaging.views import resize
from edge_clad.inference.framing import reach_of
from edge_clad.learning.draft import Draft
from edge_clad.parts import Locator, fit_locator, update_locator
from edge_clad.storage.manifest import Located, Product
from edge_clad.work import Workers, ordered_map

Locate = Literal["auto", "on", "off"]

_MOST_PHOTOS = 48
_PHOTOS_TO_RECOGNISE = 5
_SHEET_COLUMNS, _SHEET_CELL_PX = 6, 200


def locate(
    draft: Draft, task: str, sources: Sequence[Source], empty: Sequence[Source], mode: Locate, workers: Workers
) -> str:
    """Returns what was decided, for people. A known product keeps its mode, unless `mode` is the other."""
    check_mode(mode, empty)
    product = draft.manifest.product(task)
    read = partial(_frames, product.depth_bits, workers.threads)
    sources = _sample(sources)
    if product.network and (product.located or mode == "on"):
        _require_no_other_product(draft, task, sources[:_PHOTOS_TO_RECOGNISE], workers)
    if product.network and mode == ("off" if product.located else "on"):
        product = _start_afresh(draft, product)

    if product.located:
        locator = update_locator(
            Locator.from_bytes(draft.stored.blob(product.located.locator)), read(sources), read(empty)
        )
        draft.change_located(task, locator=draft.stored.add_blob(locator.to_bytes()))
        return "Parts are found as before."
    if product.network:
        return "Whole frames are judged, as before. To find parts instead, learn it with --locate on and new photos."
    if mode == "off":
        return "Whole frames are judged, as was asked."
    workers.progress("Finding the part", 0, 1)
    fitted, finding = fit_locator(read(sources), read(empty), force=mode == "on")
    workers.progress("Finding the part", 1, 1)
    if fitted:
        shape = draft.detector.part_view_shape(*fitted.size_px, float(reach_of(fitted).mean()))
        draft.change_product(task, located=Located(locator=draft.stored.add_blob(fitted.to_bytes()), view_shape=shape))
    return finding


def check_mode(mode: str, empty: Sequence[Source]) -> None:
    if mode not in get_args(Locate):
        raise EdgeCladError(f"locate cannot be {mode!r}: choose from {', '.join(get_args(Locate))}")
    if mode == "off" and empty:
        raise EdgeCladError("photos of the empty scene help to find parts, and --locate off finds none: leave one out")


def preview(sources: Sequence[Source], empty: Sequence[Source], mode: Locate, threads: int) -> tuple[str, Pixels]:
    """What a first `learn` would decide, and a contact sheet of what it would learn from."""
    check_mode(mode, empty)
    if not sources:
        raise EdgeCladError("there are no photos to look at")
    read, sources = partial(_frames, None, threads), _sample(sources)
    locator, finding = None, "Whole frames are judged, as was asked."
    if mode != "off":
        locator, finding = fit_locator(read(sources), read(empty), force=mode == "on")
    if not locator:
        return finding, contact_sheet([_thumbnail(frame) for frame in read(sources)])
    parts = ((frame, found) for frame in read(sources) for found in locator.find(frame) if found.kind == "part")
    return finding, contact_sheet([_thumbnail(found.cut(frame, *found.size_px)) for frame, found in parts])


def contact_sheet(pictures: Sequence[Pixels]) -> Pixels:
    cells = [_thumbnail(picture) for picture in pictures[:_MOST_PHOTOS]]
    height, width = np.max([cell.shape[:2] for cell in cells], axis=0) + 4
    sheet = np.full(
        (-(-len(cells) // _SHEET_COLUMNS) * height, min(len(cells), _SHEET_COLUMNS) * width, 3), 128, np.uint8
    )
    for index, cell in enumerate(cells):
        top, left = np.multiply(divmod(index, _SHEET_COLUMNS), (height, width)) + 2
        sheet[top : top + cell.shape[0], left : left + cell.shape[1]] = cell
    return sheet


def _thumbnail(picture: Pixels) -> Pixels:
    return resize(picture, *(max(1, round(side * _SHEET_CELL_PX / max(picture.shape))) for side in picture.shape[:2]))


def _frames(depth_bits: int | None, threads: int, sources: Sequence[Source]) -> Iterator[Pixels]:
    return ordered_map(lambda source: read_image(source, depth_bits), sources, threads)


def _sample(sources: Sequence[Source]) -> list[Source]:
    """By their contents, so that neither names nor order nor copies matter."""

    def digest(source: Source) -> bytes:
        if isinstance(source, np.ndarray):
            return hashlib.sha256(source[::4, ::4].tobytes()).digest()
        if path := path_of(source):
            try:
                source = Path(path).read_bytes()
            except OSError:
                return b""  # First in line, so that reading it names the fault at once.
        return hashlib.sha256(source).digest() if isinstance(source, bytes) else b""

    by_digest = {digest(source): source for source in sources}
    return [by_digest[key] for key in sorted(by_digest)[:_MOST_PHOTOS]]


def _require_no_other_product(draft: Draft, task: str, sources: Sequence[Source], workers: Workers) -> None:
    if len(draft.before.products) > 1:
        results = ordered_map(partial(draft.inspector().inspect, task=None), sources, workers.threads)
        refuse_other_product(task, [result.task if result.verdict == "good" else None for result in results])


def refuse_other_product(task: str, shown: Sequence[str | None]) -> None:
    """`shown` is, for each photo, the known product that it shows."""
    others = Counter(name for name in shown if name not in (task, None))
    if others.total() > len(shown) / 2:
        raise EdgeCladError(
            f"these photos show {others.most_common(1)[0][0]!r}, so they cannot be good parts of {task!r}: "
            "check the name and the folder"
        )


def _start_afresh(draft: Draft, product: Product) -> Product:
    """Samples and scores of frames are of no use for parts, nor the other way round. The user's choices stay."""
    kept = {"name", "tiles", "depth_bits", "false_rejects", "fixed_threshold", "ignore"}
    fresh = Product(**product.model_dump(include=kept))
    draft.manifest, draft.store = draft.manifest.with_products([fresh]), draft.store.emptied(product.name)
    return fresh

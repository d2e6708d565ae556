"""The last stage of every change: refuse it if it would let a confirmed defect pass, and else store it."""

from collections.abc import Callable, Collection
from pathlib import Path

from edge_clad.devices.profiles import Profile
from edge_clad.errors import EdgeCladError
from edge_clad.inference.engine import open_engine
from edge_clad.inference.reference import with_reference
from edge_clad.inference.thresholds import missed_defects, threshold_of
from edge_clad.learning.draft import Draft
from edge_clad.replay.store import ReplayStore, Samples
from edge_clad.storage.bundle import read_bundle
from edge_clad.storage.database import Writer
from edge_clad.storage.manifest import Product

_LEAST_LEFT_BY_MASK = 0.9


def commit(draft: Draft, summary: str, threads: int, corrected: Collection[str] = ()) -> None:
    """`summary` says what a rollback would undo. `corrected` are the fingerprints of photos that were just judged."""
    if draft.is_unchanged():
        return  # It must not take the place of the change that can be undone.
    for before in draft.before.products:
        _require_still_caught(before, draft.manifest.product(before.name), corrected)
    lacks_score = any(product.reference_score is None for product in draft.manifest.products)
    if draft.manifest.models != draft.before.models or (lacks_score and draft.models.reference):
        draft.manifest = with_reference(draft.stored, draft.manifest, threads)
    draft.stored.save(draft.manifest, draft.store.samples, summary)


def _require_still_caught(before: Product, after: Product, corrected: Collection[str]) -> None:
    is_converted = bool(before.located) != bool(after.located)
    if is_converted and (dropped := before.defects.keys() - after.defects.keys()):
        raise EdgeCladError(
            f"nothing was changed, since {after.name!r} would lose its confirmed defects: "
            f"{', '.join(before.defects[key].name for key in sorted(dropped))}. Give those photos with --defects too"
        )
    if not after.defect_scores:
        return
    lost, threshold = missed_defects(after), threshold_of(after)
    if after.masks != before.masks:
        # What a mask leaves of a defect is noise, which the threshold must not chase at the good parts' cost.
        threshold = threshold_of(after.model_copy(update={"defect_scores": {}}))
        hidden = {key: min(threshold, _LEAST_LEFT_BY_MASK * score) for key, score in before.defect_scores.items()}
        lost |= {key for key, score in after.defect_scores.items() if score <= hidden.get(key, 0)}
    if lost := lost - missed_defects(before) - set(corrected):
        named = (f"{after.defects[key].name} (score {after.defect_scores[key]:.2f})" for key in sorted(lost))
        raise EdgeCladError(
            f"nothing was changed, since a confirmed defect of {after.name!r} would pass the threshold of "
            f"{threshold:.2f}: {', '.join(named)}. If that part is in fact good, correct it --as good first"
        )


def commit_bundle(
    stored: Writer, path: Path, replace: bool, profile: Profile, threads: int, warn: Callable[[str], None]
) -> None:
    """Become the station in a bundle, once all of it has been checked and has run here."""
    manifest, samples = read_bundle(path, stored)
    loss = _loss(ReplayStore(samples, manifest.budget_bytes, manifest.settings), stored.all_samples())
    if not replace and (products := stored.manifest().products):
        raise EdgeCladError(
            f"this station knows {len(products)} product(s): pass --replace to give them up{loss and '. '}{loss}"
        )
    if loss:
        warn(loss)
    manifest = with_reference(stored, manifest, threads)
    open_engine(manifest, stored.blob, profile, threads).prove(manifest, stored.blob)
    stored.save(manifest, samples, "Imported a bundle")


def _loss(store: ReplayStore, before: Samples) -> str:
    """What a rollback could not bring back, for people. Empty if it could bring back everything."""
    kept, displaced = store.within_budget(), store.displaced(before)
    lost = {name: set(held).difference(kept.get(name, ()), displaced[name]) for name, held in before.items()}
    counts = [f"{len(lost[name])} of the {len(held)} of {name!r}" for name, held in before.items() if lost[name]]
    if not counts:
        return ""
    return (
        f"The budget has no room for these samples, so a rollback cannot bring them back: {', '.join(counts)}. "
        "A product that has none left cannot be updated. A bundle from `export --with-replay` keeps them all."
    )

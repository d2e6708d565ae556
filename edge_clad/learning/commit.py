"""The last stage of every change: make it whole, and store it."""

from pathlib import Path

from edge_clad.devices.profiles import Profile
from edge_clad.errors import EdgeCladError
from edge_clad.inference.engine import open_engine
from edge_clad.inference.reference import with_reference
from edge_clad.learning.draft import Draft
from edge_clad.storage.bundle import read_bundle
from edge_clad.storage.database import Writer


def commit(draft: Draft, threads: int) -> None:
    if draft.manifest.models != draft.before.models:
        draft.manifest = with_reference(draft.stored, draft.manifest, threads)
    draft.stored.save(draft.manifest, draft.store.samples)


def commit_bundle(stored: Writer, path: Path, replace: bool, profile: Profile, threads: int) -> None:
    """Become the station in a bundle, once all of it has been checked and has run here."""
    if not replace and (products := stored.manifest().products):
        raise EdgeCladError(f"this station knows {len(products)} product(s): pass --replace to give them up")
    manifest, samples = read_bundle(path, stored)
    manifest = with_reference(stored, manifest, threads)
    open_engine(manifest, stored.blob, profile, threads).prove(manifest, stored.blob)
    stored.save(manifest, samples)

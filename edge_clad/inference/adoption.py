"""Take a bundle on as this station."""

from pathlib import Path

from edge_clad.devices.profiles import Profile
from edge_clad.errors import EdgeCladError
from edge_clad.inference.engine import open_engine
from edge_clad.inference.referencing import with_reference_scores
from edge_clad.storage.bundle import read_bundle
from edge_clad.storage.database import Writer


def adopt_bundle(stored: Writer, path: Path, replace: bool, profile: Profile, threads: int) -> None:
    if not replace and (products := stored.manifest().products):
        raise EdgeCladError(f"this station knows {len(products)} product(s): pass --replace to give them up")
    manifest, samples = read_bundle(path, stored)
    manifest = with_reference_scores(stored, manifest, threads)
    open_engine(manifest, stored.blob, profile, threads, None).prove(manifest)
    stored.save(manifest, samples)

"""Older formats, brought up to date as they are read. The file itself changes at its next write."""

from typing import Any

FORMAT_VERSION = 3


def migrate(manifest: dict[str, Any], version: int) -> None:
    """In place, from the JSON of that format to today's."""
    if version < 2 and (models := manifest.get("models")):
        # Format 1 had no choice in these, and its SCALE weights only fit the network that they were trained in.
        settings = models["settings"]
        settings["strategy"] = "replay" if settings["detector"] == "pixels" else "distillation"
        settings["pix2pix_as_published"] = True
    if version < 3:
        for product in manifest.get("products", ()):
            product["clusters"], product["typical_score"] = product.pop("looks"), product.pop("unit")

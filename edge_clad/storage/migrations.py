"""Older formats, brought up to date as they are read. The file itself changes at its next write."""

import json

FORMAT_VERSION = 2


def migrated(manifest_json: bytes, version: int) -> bytes:
    if version == FORMAT_VERSION:
        return manifest_json
    manifest = json.loads(manifest_json)
    if models := manifest.get("models"):
        # Format 1 had no choice in these, and its SCALE weights only fit the network that they were trained in.
        settings = models["settings"]
        settings["strategy"] = "replay" if settings["detector"] == "pixels" else "distillation"
        settings["pix2pix_as_published"] = True
    return json.dumps(manifest).encode()

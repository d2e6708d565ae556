"""Older formats, brought up to date as they are read. The file itself changes at its next write."""

from typing import Any

FORMAT_VERSION = 3

_SAMPLE_COLUMNS = (
    "product TEXT NOT NULL, rank INTEGER NOT NULL, role TEXT NOT NULL, crc32 INTEGER NOT NULL, data BLOB NOT NULL"
)
_BATCH_COLUMN = "batch INTEGER NOT NULL DEFAULT 0"

# The statements that make a file of the format before into one of this format. An empty file has format 0.
_SCHEMA = {
    1: (
        "CREATE TABLE manifest (slot TEXT PRIMARY KEY, json BLOB NOT NULL, crc32 INTEGER NOT NULL)",
        "CREATE TABLE blobs (sha256 TEXT PRIMARY KEY, data BLOB NOT NULL)",
        f"CREATE TABLE samples ({_SAMPLE_COLUMNS}, PRIMARY KEY (product, rank))",
    ),
    3: (
        f"ALTER TABLE samples ADD COLUMN {_BATCH_COLUMN}",
        f"CREATE TABLE displaced ({_SAMPLE_COLUMNS}, {_BATCH_COLUMN}, PRIMARY KEY (product, rank))",
    ),
}


def upgrade_statements(version: int) -> list[str]:
    statements = [statement for since, own in _SCHEMA.items() if version < since for statement in own]
    return [*statements, f"PRAGMA user_version = {FORMAT_VERSION}"]


def sample_table(name: str, version: int) -> str:
    """SQL that reads as today's table of that name."""
    if version >= 3:
        return name
    if version and name == "samples":
        return "(SELECT *, 0 AS batch FROM samples)"
    return "(SELECT '' AS product, 0 AS rank, '' AS role, 0 AS crc32, x'' AS data, 0 AS batch LIMIT 0)"


def migrate_bundle(index: dict[str, Any]) -> None:
    """In place."""
    migrate(index["manifest"], index["format"])
    if index["format"] < 3:
        index["samples"] = {name: [[*each, 0] for each in held] for name, held in index["samples"].items()}


def migrate(manifest: dict[str, Any], version: int) -> None:
    """In place, from the JSON of that format to today's."""
    if version < 2 and (models := manifest.get("models")):
        # Format 1 had no choice in these, and its SCALE weights only fit the network that they were trained in.
        settings = models["settings"]
        settings["strategy"] = "replay" if settings["detector"] == "pixels" else "distillation"
        settings["pix2pix_as_published"] = True
    if version < 3:
        if (models := manifest.get("models")) and models["settings"]["detector"] == "features":
            # With exemplars to start from, the networks need a fraction of the training that these asked for.
            for key in ("steps", "drawn_defects", "outliner_steps"):
                models["settings"][key] = -(-models["settings"][key] // 5)
        for product in manifest.get("products", ()):
            product["clusters"], product["typical_score"] = product.pop("looks"), product.pop("unit")
            unnamed = product.get("defect_scores", ())
            product["defects"] = {key: {"name": f"the photo with the fingerprint {key}"} for key in unnamed}

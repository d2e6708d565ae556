"""Tiny stations and bundles of each released format, each written by the release that brought it."""

import gzip
from pathlib import Path

from edge_clad import Station
from edge_clad.storage.database import FILE_NAME


def content(name):
    return gzip.decompress(Path(__file__).with_name(f"{name}.gz").read_bytes())


def unpacked(name, home):
    home.mkdir()
    (home / FILE_NAME).write_bytes(content(f"{name}.db"))
    return Station.open(home)

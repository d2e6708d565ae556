"""Where a station lives."""

import os
from pathlib import Path

import platformdirs


def find_home(home: str | os.PathLike[str] | None) -> Path:
    """`home`, else `EDGE_CLAD_HOME`, else the user's data folder."""
    folder = home or os.environ.get("EDGE_CLAD_HOME") or platformdirs.user_data_dir("edge-clad")
    return Path(folder).expanduser().absolute()

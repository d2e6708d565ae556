"""What each codec hands back of two drawn parts, after learning both."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.papers.cells import Cell
from benchmarks.papers.modules import CellModules
from benchmarks.papers.sizes import Size
from edge_clad.imaging.drawn import Part
from edge_clad.imaging.views import resize
from edge_clad.replay.codecs import LearningCodec
from edge_clad.settings import PIX2PIX_SIDE_PX
from edge_clad.training.run import Run

_CODECS = {"raw": "raw", "webp": "webp", "thumbnails": "thumbnail", "scale": "SCALE", "cae": "CAE", "vae": "VAE"}


def draw_sheet(size: Size, threads: int, path: Path) -> None:
    rng = np.random.default_rng(0)
    views = [resize(Part(index % 2).photo(rng)[0], PIX2PIX_SIDE_PX, PIX2PIX_SIDE_PX) for index in range(24)]
    figure = Figure(figsize=(12, 4.6), layout="constrained")
    for column, (memory, title) in zip(figure.subplots(2, len(_CODECS)).T, _CODECS.items(), strict=True):
        cell = Cell("pixels", memory)
        codec = CellModules(cell).codec(None, Run.seeded(cell.settings(size), 0, threads))
        if isinstance(codec, LearningCodec):
            codec.learn(views, {}, {})
        for axes, view in zip(column, views, strict=False):
            data = codec.encode(view)
            axes.imshow(codec.decode(data))
            axes.set_title(f"{title}: {len(data):,} B", fontsize="medium")
            axes.set_axis_off()
    figure.savefig(path, dpi=120)

"""The three sizes at which the experiments run."""

from dataclasses import dataclass, replace
from typing import Any

from benchmarks.measure import ROOT
from edge_clad.settings import read_config


@dataclass(frozen=True)
class Size:
    name: str
    pixels: dict[str, Any]
    """Changes to the `paper` preset, for the paper's four detectors. SCALE takes them beside features too."""
    template: dict[str, Any]
    """Changes to the `paper` preset, for its own detector."""
    preset: str
    features: dict[str, Any]
    """Changes to `preset`, for the feature detector."""
    matrix_photos: int
    """Test photos of each product in the task-by-task matrix. The final F1 is on all of them."""
    fid_photos: int
    seeds: int
    mnist_runs: int = 6
    mnist_epochs: int = 4

    def with_steps(self, steps: int) -> "Size":
        """For each Pix2Pix or autoencoder. It is another size, so it has another name."""
        return replace(self, name=f"{self.name}-{steps}", pixels=self.pixels | {"steps": steps, "scale_steps": steps})


_SMOKE = {"pix2pix_width": 2, "pix2pix_levels": 3, "steps": 3, "scale_steps": 3, "replay_images": 3}

SIZES = {
    size.name: size
    for size in (
        Size(
            "smoke",
            pixels=_SMOKE,
            template=_SMOKE,
            preset="fast",
            features={
                "side_px": 56,
                "blocks": [[1]],
                "exemplars": 32,
                "directions": 8,
                "width": 8,
                "steps": 4,
                "drawn_defects": 4,
                "outliner_steps": 2,
            },
            matrix_photos=2,
            fid_photos=2,
            seeds=1,
            mnist_runs=1,
            mnist_epochs=0,
        ),
        Size(
            "cpu",
            pixels={
                "pix2pix_width": 8,
                "steps": 300,
                "scale_steps": 300,
                "replay_images": 300,
            },
            template={},
            preset="fast",
            features={"steps": 240, "drawn_defects": 64, "outliner_steps": 100},
            matrix_photos=20,
            fid_photos=16,
            seeds=3,
        ),
        Size(
            "full",
            pixels=read_config(ROOT / "firmware_configs/paper-full-size.toml"),
            template={},
            preset="balanced",
            features={},
            matrix_photos=1000,
            fid_photos=200,
            seeds=3,
        ),
    )
}

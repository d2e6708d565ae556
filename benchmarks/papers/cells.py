"""Every experiment on the stream. A cell is one detector with one memory, learning all the products in turn."""

from dataclasses import dataclass, replace
from typing import Any, get_args

from benchmarks.papers.sizes import Size
from edge_clad.settings import DEFAULT_BUDGET_BYTES, PRESETS, Augmentation, Settings, Shares

USUAL, SMALL, TINY = DEFAULT_BUDGET_BYTES, 2**20, 128 * 2**10
BUDGETS = (TINY, SMALL, USUAL, 32 * 2**20)
THUMBNAILS_PX = (16, 32, 64, 128)
INPAINTERS = ("pixels", "features")
"""Those that all of the papers' tables have. The `paper` preset's own, `template`, is only compared at equal bytes."""
CODEC_DETECTORS = ("cae", "vae", "sr")
CODECS = ("raw", "scale", "webp")

RECOMMENDATIONS: list[dict[str, Any]] = [
    {},
    *({"selection": selection} for selection in ("herding", "gss")),
    *({"strategy": strategy} for strategy in ("replay", "icarl", "gdumb")),
    *({"shares": shares} for shares in get_args(Shares)[1:]),
    *({"augmentation": kind} for kind in get_args(Augmentation)),
]

_PLAIN_PIXELS: dict[str, Any] = {"detector": "pixels", "max_photos": 320}

# The paper compares 30 epochs with 50.
_LONGER = 50 / 30


@dataclass(frozen=True)
class Cell:
    detector: str
    """cae, vae, sr, or Inpaint: the paper's on pixels, or ours with a template or on features."""
    memory: str
    """single (a model for each task), none, unlimited, or a codec: see `modules`."""
    budget_bytes: int = USUAL
    changes: tuple[tuple[str, Any], ...] = ()
    longer: bool = False
    seed: int = 0

    def changed(self, **changes: Any) -> "Cell":
        """A change to a default value is none, so that tables share their cells."""
        return replace(self, changes=tuple(each for each in changes.items() if getattr(Settings(), each[0]) != each[1]))

    @property
    def name(self) -> str:
        parts = [self.detector, self.memory, *([f"{self.budget_bytes >> 10}k"] * (self.budget_bytes != USUAL))]
        parts += [f"{key}={value}".lower() for key, value in self.changes]
        return "-".join([*parts, *["longer"] * self.longer, f"seed{self.seed}"])

    def preset(self, size: Size) -> str:
        return size.preset if self.detector == "features" else "paper"

    def settings(self, size: Size) -> Settings:
        """As in the paper, the whole budget goes to replay, and no guard keeps a product on an older network."""
        values = dict(size.template) if self.detector == "template" else _PLAIN_PIXELS | size.pixels
        if self.detector == "features":
            values = {key: value for key, value in values.items() if key.startswith(("pix2pix", "scale"))}
            values |= size.features
        values |= {"guard": False, "check_samples": 0, "seed": self.seed, **dict(self.changes)}
        values["replay"] = {"webp": "webp", "scale": "scale", "degenerative": "scale"}.get(self.memory, "raw")
        if self.memory in ("single", "none"):
            values["replay_images"] = 0
        if self.longer:
            values["scale_steps"] = round(values["scale_steps"] * _LONGER)
        return PRESETS[self.preset(size)].changed(values)


def clad_cell(detector: str, memory: str) -> Cell:
    """The paper's Inpaint takes replayed samples as targets, where a station would distil."""
    cell = Cell(detector, memory)
    return cell.changed(strategy="replay") if detector == "pixels" and memory not in ("single", "none") else cell


def clad_cells() -> list[Cell]:
    """Tables 2 to 6, with the feature detector beside the paper's four."""
    plain = ("single", "none", "unlimited", "forty")
    compressed = {"cae": ("cae",), "vae": ("vae", "generative"), "sr": ("scale", "degenerative")}
    compressed |= dict.fromkeys(INPAINTERS, ("scale", "cae", "vae"))
    cells = [clad_cell(detector, memory) for detector, own in compressed.items() for memory in (*plain, *own)]
    return cells + [Cell("sr", each, longer=True) for each in ("single", "unlimited", "forty", "degenerative", "scale")]


def compression_cells() -> list[Cell]:
    """Table 4's."""
    published = [clad_cell("pixels", memory) for memory in ("cae", "vae", "forty", "scale")]
    return published + [Cell("pixels", memory) for memory in ("raw", "webp")]


def template_cells() -> list[Cell]:
    """At the usual budget, `preset` measures it."""
    return [Cell("template", "none"), *(Cell("template", codec, SMALL) for codec in CODECS)]


def headline_cells() -> list[Cell]:
    memories = [("none", USUAL), *((codec, budget) for budget in (USUAL, SMALL) for codec in CODECS)]
    return [Cell(detector, *memory) for detector in INPAINTERS for memory in memories]


def scale_variants(detector: str) -> dict[str, Cell]:
    scale = Cell(detector, "scale")
    variants = {
        "SCALE, as shipped": scale,
        "without distillation": scale.changed(strategy="replay"),
        "with Pix2Pix trained as published": scale.changed(pix2pix_as_published=True),
        "40 raw images, as in Table 5": clad_cell(detector, "forty"),
    }
    bare = {"thumbnails, enlarged by no network": Cell(detector, "thumbnails")}
    return variants | bare if detector == "features" else variants


def budget_sweep(codec: str) -> list[Cell]:
    return [Cell("features", codec, budget) for budget in BUDGETS]


def thumbnail_sweep() -> list[Cell]:
    return [Cell("features", "scale", SMALL).changed(thumbnail_px=side) for side in THUMBNAILS_PX]


def recommended(changes: dict[str, Any], budget_bytes: int) -> Cell:
    return Cell("features", "webp", budget_bytes).changed(**changes)


def all_cells(seeds: int) -> list[Cell]:
    """The most telling first."""
    cells = template_cells() + headline_cells() + clad_cells()
    cells += [recommended(changes, budget) for budget in (TINY, USUAL) for changes in RECOMMENDATIONS]
    cells += [cell for detector in INPAINTERS for cell in scale_variants(detector).values()]
    cells += thumbnail_sweep() + [cell for codec in CODECS for cell in budget_sweep(codec)]
    cells += [replace(cell, seed=seed) for seed in range(1, seeds) for cell in headline_cells()]
    return list(dict.fromkeys(cells))

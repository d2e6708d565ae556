"""What is exported: one view's features to its anomaly map, with the evidence behind it."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from edge_clad.detectors.features.adapter import TABLES, Adapter, Residuals, excused
from edge_clad.detectors.features.networks import MAP_CELLS, Inpainter, length
from edge_clad.detectors.interface import ADAPTER_PREFIX
from edge_clad.runtime.graphs import Encoded, Network, load_adapter
from edge_clad.settings import PATCH_PX
from edge_clad.training.blur import blur
from edge_clad.training.export import export_graph, require_parity

# The outliner only refines the map, within these logits. It knows small, drawn defects alone, so it
# must be able neither to argue a large defect away nor to make much of a grain of dust.
_LOGITS = (-7.5, 0.0)
_OUTLINE_WEIGHT = 0.03

# A missing or misplaced part is mildly wrong over a wide area, so a patch's surroundings count too.
# Each neighbour's say is capped, or a strong defect would spill over its own outline.
_SURROUND_SHARE = 1 / 8
_SURROUND_CAP = 0.6
_SURROUND_WEIGHT = 0.4
_SMOOTHING_PATCHES = 0.6
_SLOPE_PAST_KNEE = 0.15
_GIVING_WAY = 1.5


class Inspecting(nn.Module):
    def __init__(self, inpainter: Inpainter, adapter: Adapter, side_px: int) -> None:
        super().__init__()
        self._surround_patches = _SURROUND_SHARE * side_px / PATCH_PX
        self.inpainter, self.adapter = inpainter, adapter

    def forward(self, features: Tensor, colours: Tensor, watched: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The map; a map each for surface, colour and layout, from which it is made; and their residuals."""
        raw, residuals = self.read(features, colours, watched)
        excuses = self.adapter.excuses.split([int(each.shape[-1]) for each in residuals], 1)
        surface, colour, layout = (excused(*each) for each in zip(residuals, excuses, strict=True))
        likeness = residuals.surface @ self.adapter.defects.T - self.adapter.defect_floors
        known_defect = likeness.amax(-1, keepdim=True).clamp(min=0)
        # An excused residual must not come back through the outliner.
        outline = self.adapter.outliner(self.for_outliner(raw * surface / (length(residuals.surface) + 1e-6), surface))
        evidence = self.evidence(surface, known_defect, colour, layout, outline)
        # Any plain defect upsets the layout all around it. Where the surface gives it away, that outlines it better.
        giving_way = _GIVING_WAY * (evidence[0].amax() - self.adapter.knee).clamp(min=0)
        return evidence[:2].amax(0).maximum(evidence[2] - giving_way), evidence, torch.cat(list(residuals), -1)[0]

    def evidence(
        self, surface: Tensor, known_defect: Tensor, colour: Tensor, layout: Tensor, outline: Tensor
    ) -> Tensor:
        """The three maps, from the residuals' lengths."""
        surface, known_defect, colour, layout = (
            each.permute(0, 3, 1, 2) for each in (surface, known_defect, colour, layout)
        )
        surround = blur((surface - self.adapter.usual).clamp(0, _SURROUND_CAP), self._surround_patches)
        surface = blur(surface + known_defect, _SMOOTHING_PATCHES) + _SURROUND_WEIGHT * surround
        others = torch.cat([colour, layout], 1) + self.adapter.offsets.view(1, 2, 1, 1)
        others = others - (1 - _SLOPE_PAST_KNEE) * (others - self.adapter.knee).clamp(min=0)
        surface, others = (F.interpolate(each, scale_factor=MAP_CELLS, mode="bilinear") for each in (surface, others))
        surface = blur(surface + _OUTLINE_WEIGHT * (outline.clamp(*_LOGITS) - _LOGITS[0]), 0.55)
        return torch.cat([surface, others], 1)[0]

    def read(self, features: Tensor, colours: Tensor, watched: Tensor) -> tuple[Tensor, Residuals]:
        """The surface's residual as it is, and all three whitened."""
        patches = self.adapter.patches(features, colours)
        nearest, watched = self.adapter.nearest(patches), watched * patches.present
        raw = self.adapter.residuals(patches, nearest, watched, self.inpainter)
        return raw.surface, self.adapter.whitened(raw, nearest, watched)

    def for_outliner(self, raw: Tensor, size: Tensor) -> Tensor:
        return torch.cat([self.adapter.coordinates(raw), size], -1)


class _Opened(nn.Module):
    """With the adapter's tensors as inputs, so that one graph serves every product, whatever its tables' lengths."""

    def __init__(self, model: Inspecting, names: list[str]) -> None:
        super().__init__()
        self.inpainter, self._model, self._names = model.inpainter, [model], names

    def forward(self, features: Tensor, colours: Tensor, watched: Tensor, *tensors: Tensor) -> tuple[Tensor, ...]:
        adapter = self._model[0].adapter
        for name, tensor in zip(self._names, tensors, strict=True):
            owner, _, own_name = name.removeprefix(ADAPTER_PREFIX).rpartition(".")
            vars(adapter.get_submodule(owner))[own_name] = tensor
        return self._model[0](features, colours, watched)


def export_network(model: Inspecting, encoded: Encoded, adapter: bytes, threads: int) -> bytes:
    """The graph, once it agrees with PyTorch. The model is of no use afterwards."""
    arrays = load_adapter(adapter)
    features = torch.from_numpy(encoded.features.astype(np.float32))
    inputs = {
        "features": features,
        "colours": torch.from_numpy(encoded.colours),
        "watched": torch.ones_like(features[..., :1]),
    }
    with torch.no_grad():
        expected = model(**inputs)[0]
    free_axes = dict.fromkeys(inputs, (1, 2)) | {ADAPTER_PREFIX + name: (0,) for name in TABLES}
    free_axes[f"{ADAPTER_PREFIX}layout_solver"] = (0, 1)
    inputs |= {name: torch.from_numpy(arrays[name]) for name in sorted(arrays)}
    graph = export_graph(_Opened(model, sorted(arrays)), inputs, ["anomaly_map", "evidence", "residuals"], free_axes)
    # Of two exemplars that are equally near, the runtimes may choose differently, so single patches may differ.
    require_parity("inpainter", Network(graph, threads)(encoded, arrays), expected, share=0.9)
    return graph

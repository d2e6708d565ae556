"""What is exported: one view's pixels and a product's template, to the anomaly map."""

import torch
from torch import Tensor, nn

from edge_clad.detectors.interface import ADAPTER_PREFIX
from edge_clad.detectors.template.painting import GRID, Painter, counted_cells, to_image
from edge_clad.detectors.template.template import FREE_AXES, Template
from edge_clad.runtime.graphs import Encoded, Network, load_adapter
from edge_clad.training.export import export_graph, require_parity


class Inspecting(nn.Module):
    """The template's tensors are inputs, so that one graph serves every product."""

    def __init__(self, painter: Painter) -> None:
        super().__init__()
        self.painter = painter

    def forward(self, features: Tensor, watched: Tensor, *tensors: Tensor) -> tuple[Tensor, Tensor]:
        template, cells = Template(*tensors), counted_cells(watched)
        residuals = self.painter(to_image(features), cells, template.picture, template.contrast)
        described = template.described(residuals, cells)
        return template.anomaly_map(described), described.reshape(GRID, GRID, -1)


def export_network(painter: Painter, encoded: Encoded, adapter: bytes, threads: int) -> bytes:
    """The graph, once it agrees with PyTorch."""
    model, features = Inspecting(painter).cpu(), torch.from_numpy(encoded.features).float()
    inputs = {"features": features, "watched": torch.ones_like(features[..., :1])}
    inputs |= Template.from_bytes(adapter).by_name()
    free_axes = {ADAPTER_PREFIX + name: axes for name, axes in FREE_AXES.items()}
    graph = export_graph(model, inputs, ["anomaly_map", "residuals"], free_axes)
    with torch.no_grad():
        require_parity("detector", Network(graph, threads)(encoded, load_adapter(adapter)), model(*inputs.values())[0])
    return graph

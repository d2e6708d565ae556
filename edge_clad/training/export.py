"""From PyTorch to the bytes that a station stores: ONNX graphs and safetensors. Nothing is pickled."""

import io
import warnings
from collections.abc import Mapping, Sequence

import numpy as np
import onnx
import safetensors.torch
import torch
from torch import Tensor, nn

from edge_clad.errors import EdgeCladError
from edge_clad.runtime.graphs import Floats

OPSET, IR_VERSION = 17, 8
_TOLERANCE = 0.01


def export_graph(
    module: nn.Module,
    inputs: Mapping[str, Tensor],
    outputs: Sequence[str],
    free_axes: Mapping[str, Sequence[int]] | None = None,
) -> bytes:
    """Trace a module. `free_axes` are, by input, those whose length may change."""
    buffer = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        # The newer exporter cannot write opset 17, which the oldest supported runtimes need.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module.eval(),
            tuple(inputs.values()),
            buffer,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes={name: list(axes) for name, axes in (free_axes or {}).items()},
            opset_version=OPSET,
            dynamo=False,
            do_constant_folding=False,  # ONNX Runtime folds as it loads, and the stored graph stays small.
        )
    model = onnx.load_from_string(buffer.getvalue())
    model.ir_version = IR_VERSION
    graph = model.graph
    for weight in graph.initializer:
        if len(weight.dims) > 1 and weight.data_type == onnx.TensorProto.FLOAT:
            _store_halved(graph, weight)
    return model.SerializeToString()


def _store_halved(graph: onnx.GraphProto, weight: onnx.TensorProto) -> None:
    """Keep a weight in 16 bits. ONNX Runtime widens it once, when it loads the graph."""
    name, halved = weight.name, onnx.numpy_helper.to_array(weight).astype(np.float16)
    weight.CopyFrom(onnx.numpy_helper.from_array(halved, f"{name}.half"))
    graph.node.insert(0, onnx.helper.make_node("Cast", [weight.name], [name], to=onnx.TensorProto.FLOAT))


def require_parity(name: str, exported: Floats, reference: Tensor, share: float = 1.0) -> None:
    """`share` of the values must agree."""
    expected = reference.detach().cpu().numpy()
    error = np.quantile(np.abs(exported - expected), share) / np.abs(expected).max()
    if not error <= _TOLERANCE:
        raise EdgeCladError(
            f"the exported {name} differs from PyTorch by {error:.1%}, so nothing was stored: "
            "try other versions of torch and onnxruntime"
        )


def save_weights(module: nn.Module) -> bytes:
    return safetensors.torch.save({name: weight.cpu().contiguous() for name, weight in module.state_dict().items()})


def load_weights(module: nn.Module, data: bytes) -> None:
    module.load_state_dict(safetensors.torch.load(data))

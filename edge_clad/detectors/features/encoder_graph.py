"""The backbone as an ONNX graph, in float or int8, for views of any shape.

It is written node by node because tracing and then quantising takes several times the memory, and
leaves attention unfused.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor

from edge_clad.detectors.features.backbone import EPSILON, Affine, Backbone, Block
from edge_clad.imaging.drawn import Part
from edge_clad.imaging.files import Pixels
from edge_clad.imaging.views import resize
from edge_clad.runtime.graphs import MAX_FEATURE_ERROR, Encoder, feature_error
from edge_clad.runtime.tensorrt import FLOAT_VIEW
from edge_clad.settings import PATCH_PX
from edge_clad.training.export import IR_VERSION, OPSET, require_parity
from edge_clad.training.run import Run
from edge_clad.work import release_memory

_RUNTIME_OPS = "com.microsoft"

# Seven bits: x86 without VNNI adds pairs of products in 16 bits, which eight would overflow.
_WEIGHT_LIMIT = 63


def build_encoders(source: str, views: Sequence[Pixels], run: Run) -> tuple[bytes, bytes]:
    """The graph to use, which is int8 if that holds on these views on this machine, and the float one."""
    side_px = run.settings.side_px
    backbone = Backbone(source, run.settings.blocks, side_px)
    # Class and register tokens carry values up to 30 times a patch's, which ruins an int8 scale that they
    # share. They depend little on the picture, so they are worked out once and frozen.
    probes = [resize(Part(design).photo(np.random.default_rng(0))[0], side_px, side_px) for design in range(2)]
    registers = [torch.stack(each).mean(0) for each in zip(*map(backbone.registers, probes), strict=True)]
    expected = [backbone.features(view, registers) for view in views]
    exact, quick = (_GraphWriter(int8).encoder(backbone, registers) for int8 in (False, True))
    del backbone
    release_memory()

    require_parity("backbone", Encoder(exact, run.threads)(views[0]).features, expected[0])
    encoder = Encoder(quick, run.threads)
    errors = [feature_error(encoder(view).features, each.numpy()) for view, each in zip(views, expected, strict=True)]
    return quick if np.mean(errors) <= MAX_FEATURE_ERROR["int8"] else exact, exact


class _GraphWriter:
    """The float graph keeps to standard operators, for any provider. The int8 one uses the CPU's fused ones."""

    def __init__(self, int8: bool) -> None:
        self._int8 = int8
        opsets = [helper.make_opsetid("", OPSET), *([helper.make_opsetid(_RUNTIME_OPS, 1)] if int8 else [])]
        self._model = onnx.ModelProto(ir_version=IR_VERSION, opset_import=opsets)
        self._graph = self._model.graph

    def encoder(self, backbone: Backbone, registers: Sequence[Tensor]) -> bytes:
        op, width = self._op, len(backbone.embed[1])
        # The CPU moves bytes faster than floats, but TensorRT takes them only as an input that is cast at once.
        view = "view" if self._int8 else FLOAT_VIEW
        if not self._int8:
            self._graph.node.append(helper.make_node("Cast", ["view"], [view], to=TensorProto.FLOAT))
        grid = op("Div", op("Shape", view, end=2), PATCH_PX)
        rows, columns = op("Slice", grid, [0], [1]), op("Slice", grid, [1], [2])
        patches = op("Reshape", view, op("Concat", rows, [PATCH_PX], columns, [-1], axis=0))
        patches = op("Reshape", op("Transpose", patches, perm=[0, 2, 1, 3]), [1, -1, 3 * PATCH_PX**2])
        tokens = self._float_linear(op("Cast", patches, to=TensorProto.FLOAT), backbone.embed)
        tokens = op("Add", tokens, self._positions(backbone.positions, rows, columns))
        tokens = op("Gather", tokens, "kept", axis=1)

        outputs, unit = {}, (torch.ones(width), torch.zeros(width))
        for number, (block, projected) in enumerate(zip(backbone.blocks, registers, strict=True), start=1):
            tokens = op("Add", tokens, self._linear(self._attention(tokens, block, projected), block.mix))
            hidden = self._gelu(self._linear(self._norm(tokens, block.norm2), block.expand))
            tokens = op("Add", tokens, self._linear(hidden, block.contract))
            if any(number in group for group in backbone.groups):
                outputs[number] = self._norm(tokens, unit)
        # A sum of centred vectors is centred, so normalising it again only sets its length.
        unit_length = (unit[0] / width**0.5, unit[1])
        parts = [
            self._norm(op("Sum", *(outputs[number] for number in group)), unit_length) for group in backbone.groups
        ]
        channels, kept = width * len(parts), op("Squeeze", op("Concat", *parts, axis=2), [0])
        zeros = op("ConstantOfShape", op("Concat", op("Mul", rows, columns), [channels], axis=0))
        features = op(
            "Reshape", op("ScatterND", zeros, op("Unsqueeze", "kept", [1]), kept), op("Concat", [1], grid, [-1], axis=0)
        )
        # Distances between descriptors mean the same however many groups of blocks there are.
        descriptor = op("Mul", op("ReduceMean", kept, axes=[0], keepdims=0), np.float32((2 / len(parts)) ** 0.5))
        for name, value in (("features", features), ("descriptor", descriptor)):
            self._graph.node.append(helper.make_node("Identity", [value], [name]))

        self._graph.name = "encoder"
        self._graph.input.append(helper.make_tensor_value_info("view", TensorProto.UINT8, ["height", "width", 3]))
        self._graph.input.append(helper.make_tensor_value_info("kept", TensorProto.INT64, ["patches"]))
        for name, shape in (("features", (1, "rows", "columns", channels)), ("descriptor", (channels,))):
            self._graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
        return self._model.SerializeToString()

    def _positions(self, table: Tensor, rows: str, columns: str) -> str:
        """Resizing an identity matrix gives the interpolation as a product, far faster than resizing the table."""
        op, side, width = self._op, table.shape[-1], table.shape[1]
        down, across = (
            op("Resize", torch.eye(side), "", "", op("Concat", size, [side], axis=0), mode="cubic")
            for size in (rows, columns)
        )
        positions = op("MatMul", down, self._half(table[0].permute(1, 2, 0).flatten(1)))
        return op("Reshape", op("MatMul", across, op("Reshape", positions, [-1, side, width])), [1, -1, width])

    def _attention(self, tokens: str, block: Block, registers: Tensor) -> str:
        op, width = self._op, len(block.mix[1])
        projected = self._linear(self._norm(tokens, block.norm1), block.qkv)
        query, key, value = (f"{projected}.{name}" for name in "qkv")
        self._graph.node.append(helper.make_node("Split", [projected], [query, key, value], axis=2))
        key, value = (
            op("Concat", frozen[None], own, axis=1)
            for frozen, own in zip(registers.chunk(3, 1)[1:], (key, value), strict=True)
        )
        if self._int8:
            return op("MultiHeadAttention", query, key, value, num_heads=block.heads, domain=_RUNTIME_OPS)
        query, key, value = (
            op("Transpose", op("Reshape", each, [1, -1, block.heads, width // block.heads]), perm=order)
            for each, order in ((query, [0, 2, 1, 3]), (key, [0, 2, 3, 1]), (value, [0, 2, 1, 3]))
        )
        weights = op("Softmax", op("MatMul", op("Mul", query, np.float32((width / block.heads) ** -0.5)), key))
        return op("Reshape", op("Transpose", op("MatMul", weights, value), perm=[0, 2, 1, 3]), [1, -1, width])

    def _linear(self, x: str, layer: Affine) -> str:
        if not self._int8:
            return self._float_linear(x, layer)
        weight, bias = layer
        steps = weight.abs().amax(1).clamp(min=1e-12) / _WEIGHT_LIMIT
        quantised = (weight.T / steps).round().to(torch.int8)
        zeros = torch.zeros(len(steps), dtype=torch.int8)
        return self._op("DynamicQuantizeMatMul", x, quantised, steps, zeros, bias, domain=_RUNTIME_OPS)

    def _float_linear(self, x: str, layer: Affine) -> str:
        return self._op("Add", self._op("MatMul", x, self._half(layer[0].T)), layer[1])

    def _gelu(self, x: str) -> str:
        op = self._op
        if self._int8:
            return op("Gelu", x, domain=_RUNTIME_OPS)
        return op(
            "Mul", op("Mul", x, op("Add", op("Erf", op("Div", x, np.float32(2**0.5))), np.float32(1))), np.float32(0.5)
        )

    def _norm(self, x: str, affine: Affine) -> str:
        return self._op("LayerNormalization", x, *affine, epsilon=EPSILON)

    def _half(self, weight: Tensor) -> str:
        """Stored in 16 bits and widened when the graph is loaded. Scaled, so that small weights keep their digits."""
        scale = weight.abs().max().clamp(min=1e-12)
        return self._op("Mul", self._op("Cast", (weight / scale).half(), to=TensorProto.FLOAT), scale)

    def _op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node and return its output's name. An input that is not a name becomes a constant."""
        name = f"{kind}{len(self._graph.node)}"
        names = [each if isinstance(each, str) else f"{name}.{index}" for index, each in enumerate(inputs)]
        for each, its_name in zip(inputs, names, strict=True):
            if not isinstance(each, str):
                array = each.numpy() if isinstance(each, Tensor) else np.asarray(each)
                self._graph.initializer.append(numpy_helper.from_array(array, its_name))
        self._graph.node.append(helper.make_node(kind, names, [name], **attributes))
        return name

"""The functions in the .onnxtxt files, a product's stored graphs and its constants, joined into one plain graph.

The files are in ONNX's text format, with two liberties that inlining removes. A function may read any constant,
whose name is in capitals, and a number or a list of numbers may stand for an input.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import compose, helper, inliner, numpy_helper, parser

Constants = dict[str, Any]

_OPSETS = 'opset_import: ["" : 17, "local" : 1]'
_SIGNATURE = "inspect (uint8[height, width, 3] image) => (float[height, width] anomaly_map, float score)"
_FUNCTION = re.compile(r"^\w+ \(.*?^}", re.MULTILINE | re.DOTALL)
_INPUTS = re.compile(r"\([^()]*\)$", re.MULTILINE)
_LITERAL = re.compile(r"\[.*?\]|(?<!\w)-?\d[\d.]*")


class Assembly:
    def __init__(self, main: str) -> None:
        """`main` names the function that is the graph."""
        self._constants: Constants = {}
        self._model = parser.parse_model(
            f"<ir_version: 8, {_OPSETS}> {_SIGNATURE} {{ anomaly_map, score = local.{main} (image) }}"
        )
        for path in sorted(Path(__file__).parent.glob("*.onnxtxt")):
            for text in _FUNCTION.findall(path.read_text()):
                named = _INPUTS.sub(lambda inputs: _LITERAL.sub(self._named, inputs[0]), text)
                self._model.functions.append(parser.parse_function(f'<domain: "local", {_OPSETS}> {named}'))

    def add_stored(self, name: str, data: bytes, inputs: Sequence[str], output: str, fixed: Mapping[str, Any]) -> None:
        """As a function of these inputs, of which an older graph reads only some. `fixed` are its other inputs."""
        stored, prefix = onnx.load_from_string(data), f"{name}/"
        graph = compose.add_prefix_graph(stored.graph, prefix)
        arguments = [prefix + each for each in inputs]
        self._model.functions.append(helper.make_function("local", name, arguments, [prefix + output], graph.node, []))
        self._model.opset_import.extend(each for each in stored.opset_import if each.domain)
        self._model.graph.initializer.extend(graph.initializer)
        self._constants |= {prefix + key: array for key, array in fixed.items()}

    def finished(self, constants: Constants, metadata: dict[str, str]) -> bytes:
        """Floats among the constants become float32."""
        model = inliner.inline_local_functions(self._model)
        # ONNX Runtime warns of each constant that nothing reads.
        read = set(_names_read(model.graph))
        for name, value in (self._constants | constants).items():
            if name in read:
                array = np.asarray(value)
                model.graph.initializer.append(
                    numpy_helper.from_array(array.astype(np.float32) if array.dtype.kind == "f" else array, name)
                )
        opsets = {each.domain: each.version for each in model.opset_import if each.domain != "local"}
        del model.opset_import[:]
        model.opset_import.extend(helper.make_opsetid(*each) for each in opsets.items())
        helper.set_model_props(model, metadata)
        return bytes(model.SerializeToString())

    def _named(self, literal: re.Match[str]) -> str:
        name = f"LITERAL_{len(self._constants)}"
        self._constants[name] = json.loads(literal[0])
        return name


def _names_read(graph: onnx.GraphProto) -> Iterator[str]:
    for node in graph.node:
        yield from node.input
        for attribute in node.attribute:
            yield from _names_read(attribute.g)

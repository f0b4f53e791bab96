"""Finds the layers that ONNX Runtime's dynamic quantiser has written as several nodes.

They quantise the whole input with one scale. The core does that itself with a scale for each frame, so the layer is
lowered as a float one with integer weights.
"""

from collections.abc import Mapping, Sequence

import onnx
from onnx import helper


def join_dynamic_quantisation(
    nodes: Sequence[onnx.NodeProto], weights: Mapping[str, onnx.TensorProto]
) -> Sequence[onnx.NodeProto]:
    if not any(node.op_type == "DynamicQuantizeLinear" for node in nodes):
        return nodes
    finder = _Finder(nodes, weights)
    return [part for node in nodes for part in finder.joined(node) or [node]]


class _Finder:
    def __init__(self, nodes: Sequence[onnx.NodeProto], weights: Mapping[str, onnx.TensorProto]) -> None:
        self._producers = {name: node for node in nodes for name in node.output}
        self._weights = weights

    def _producer(self, name: str, inputs: int, *ops: str) -> onnx.NodeProto | None:
        found = self._producers.get(name)
        return found if found and found.op_type in ops and len(found.input) >= inputs else None

    def _float_bias(self, name: str, scales: onnx.NodeProto) -> str:
        """Older quantisers divide a convolution's bias by the scales, and add it to the integer sums."""
        for op in ("Reshape", "Cast", "Floor"):
            node = self._producer(name, 1, op)
            name = node.input[0] if node else ""
        division = self._producer(name, 2, "Div")
        divisor = division and self._producer(division.input[1], 2, "Mul")
        return division.input[0] if division and divisor and set(divisor.input) == set(scales.input) else ""

    def joined(self, node: onnx.NodeProto) -> list[onnx.NodeProto] | None:
        if node.op_type != "Mul" or len(node.input) != 2:
            return None
        for sums, product in (node.input, node.input[::-1]):
            cast, scales = self._producer(sums, 1, "Cast"), self._producer(product, 2, "Mul")
            if cast and scales:
                return self._layer(cast.input[0], scales, node.output)
        return None

    def _layer(self, sums: str, scales: onnx.NodeProto, outputs: Sequence[str]) -> list[onnx.NodeProto] | None:
        addition = self._producer(sums, 2, "Add")
        bias = self._float_bias(addition.input[1], scales) if addition else ""
        layer = self._producer(addition.input[0] if addition and bias else sums, 3, "MatMulInteger", "ConvInteger")
        quantiser = layer and self._producer(layer.input[0], 1, "DynamicQuantizeLinear")
        if not layer or not quantiser or quantiser.output[2:] != layer.input[2:3]:
            return None
        others = [name for name in scales.input if name != quantiser.output[1]]
        if len(others) != 1 or others[0] not in self._weights:
            return None
        x, integers = quantiser.input[0], [layer.input[1], others[0], *layer.input[3:]]
        if layer.op_type == "MatMulInteger":
            product = helper.make_node(
                "DynamicQuantizeMatMul", [x, *integers], outputs, layer.name, domain="com.microsoft"
            )
            return None if bias else [product]
        if any(size != 1 for size in self._weights[others[0]].dims):
            return None
        w = f"{outputs[0]}\0weights"
        conv = helper.make_node("Conv", [x, w, bias], outputs, layer.name)
        conv.attribute.extend(layer.attribute)
        return [helper.make_node("DequantizeLinear", integers, [w], axis=0), conv]

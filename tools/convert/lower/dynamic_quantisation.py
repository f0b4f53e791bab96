"""Finds the layers that ONNX Runtime's dynamic quantiser has written as five nodes.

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
    producers = {name: node for node in nodes for name in node.output}
    return [part for node in nodes for part in _joined(node, producers, weights) or [node]]


def _joined(
    node: onnx.NodeProto, producers: Mapping[str, onnx.NodeProto], weights: Mapping[str, onnx.TensorProto]
) -> list[onnx.NodeProto] | None:
    def producer(name: str, inputs: int, *ops: str) -> onnx.NodeProto | None:
        found = producers.get(name)
        return found if found and found.op_type in ops and len(found.input) >= inputs else None

    if node.op_type != "Mul" or len(node.input) != 2:
        return None
    for sums, scales in (node.input, node.input[::-1]):
        cast, both_scales = producer(sums, 1, "Cast"), producer(scales, 2, "Mul")
        layer = cast and producer(cast.input[0], 3, "MatMulInteger", "ConvInteger")
        quantiser = layer and producer(layer.input[0], 1, "DynamicQuantizeLinear")
        if not (layer and quantiser and both_scales and quantiser.output[2:] == layer.input[2:3]):
            continue
        others = [name for name in both_scales.input if name != quantiser.output[1]]
        if len(others) != 1 or others[0] not in weights:
            continue
        x, integers = quantiser.input[0], [layer.input[1], others[0], *layer.input[3:]]
        if layer.op_type == "MatMulInteger":
            return [helper.make_node("DynamicQuantizeMatMul", [x, *integers], node.output, layer.name, domain=_RUNTIME)]
        if all(size == 1 for size in weights[others[0]].dims):
            w = f"{node.output[0]}\0weights"
            conv = helper.make_node("Conv", [x, w], node.output, layer.name)
            conv.attribute.extend(layer.attribute)
            return [helper.make_node("DequantizeLinear", integers, [w], axis=0), conv]
    return None


_RUNTIME = "com.microsoft"

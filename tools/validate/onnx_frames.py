"""Follows time through an ONNX graph, by running it at two lengths. This shares nothing with the converter's plan."""

from __future__ import annotations

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ..arrays import Arrays
from .failure import ReferenceFailed
from .references import OnnxReference

RECURRENT = ("LSTM", "GRU", "RNN", "DynamicQuantizeLSTM")
SLIDING = ("Conv", "ConvInteger", "MaxPool", "AveragePool")


class Frames:
    def __init__(self, reference: OnnxReference, shorter: Arrays, longer: Arrays) -> None:
        graph = reference.proto.graph
        self._nodes = list(graph.node)
        session = reference.exposing([name for node in graph.node for name in node.output if name])
        short, long = (feeds | session.run(feeds) for feeds in map(reference.to_graph_names, (shorter, longer)))
        self.values = short | {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
        self.time_axes = {
            name: axis
            for name, value in short.items()
            if isinstance(value, np.ndarray)
            for axis, (size, other) in enumerate(zip(value.shape, long[name].shape, strict=False))
            if size != other
        }

    def is_layer(self, node: onnx.NodeProto) -> bool:
        """A recurrent node may also run across something else, such as the characters of each word."""
        return node.op_type in RECURRENT and self.time_axes.get(node.output[0]) == 0

    def is_summary(self, node: onnx.NodeProto) -> bool:
        is_reduction = node.op_type.startswith(("Reduce", "Global"))
        return is_reduction and node.input[0] in self.time_axes and node.output[0] not in self.time_axes

    def reverses(self, node: onnx.NodeProto) -> bool:
        if node.op_type != "Slice" or len(node.input) < 5 or not node.input[4] or node.input[0] not in self.time_axes:
            return node.op_type == "ReverseSequence"
        steps, rank = self.values[node.input[4]], self.values[node.input[0]].ndim
        axes = self.values[node.input[3]] if node.input[3] else np.arange(len(steps))
        return bool((steps[axes % rank == self.time_axes[node.input[0]]] < 0).any())

    def read_by(self, window: range) -> dict[str, range]:
        """The frames of each value before the recurrent layers on which these steps depend."""
        spans: dict[str, range] = {}
        for node in reversed(self._nodes):
            span = window if self.is_layer(node) else spans.get(node.output[0])
            if span is None:
                continue
            if node.op_type in SLIDING:
                span = self._before(node, span)
            for name in self.time_axes.keys() & set(node.input):
                known = spans.get(name, span)
                spans[name] = range(min(known.start, span.start), max(known.stop, span.stop))
        return spans

    def _before(self, node: onnx.NodeProto, span: range) -> range:
        attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
        if attributes.get("auto_pad", b"").startswith(b"SAME"):
            raise ReferenceFailed(f"the padding of node {node.name!r} follows the length")
        axis = self.time_axes[node.input[0]] - 2
        # Time may be folded into the batch.
        if axis < 0:
            return span
        kernel = (attributes.get("kernel_shape") or self.values[node.input[1]].shape[2:])[axis]
        stride, dilation, pad = (
            attributes[name][axis] if name in attributes else default
            for name, default in (("strides", 1), ("dilations", 1), ("pads", 0))
        )
        return range(max(0, span.start * stride - pad), (span.stop - 1) * stride - pad + (kernel - 1) * dilation + 1)

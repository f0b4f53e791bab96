"""Runs an ONNX model in ONNX Runtime, set up to be a faithful reference."""

from __future__ import annotations

import numpy as np
import onnx
from onnx import helper

from ..arrays import Arrays
from ..peers import import_onnxruntime
from .failure import blame

_QUANTISED_OPERATORS = {
    "DynamicQuantizeLSTM",
    "DynamicQuantizeLinear",
    "DynamicQuantizeMatMul",
    "QuantizeLinear",
    "MatMulInteger",
}
# From the operators of the same names. Affine and ScaledTanh have no default.
_DEFAULT_ALPHAS = {b"LeakyRelu": 0.01, b"ThresholdedRelu": 1.0, b"HardSigmoid": 0.2, b"Elu": 1.0}


def is_quantised(proto: onnx.ModelProto) -> bool:
    return any(node.op_type in _QUANTISED_OPERATORS for node in proto.graph.node)


class OnnxSession:
    def __init__(self, proto: onnx.ModelProto) -> None:
        onnxruntime = import_onnxruntime()
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.intra_op_num_threads = 1
        # A reference should compute the graph as written. But int8 sums saturate on AVX2 without one of its rewrites.
        levels = onnxruntime.GraphOptimizationLevel
        options.graph_optimization_level = levels.ORT_ENABLE_EXTENDED if is_quantised(proto) else levels.ORT_DISABLE_ALL
        options.add_session_config_entry("session.x64quantprecision", "1")
        with blame("ONNX Runtime cannot load the reference"):
            self._session = onnxruntime.InferenceSession(proto.SerializeToString(), options, ["CPUExecutionProvider"])
        types = {port.name: port.type.tensor_type.elem_type for port in proto.graph.input}
        self.input_types = {
            port.name: onnx.helper.tensor_dtype_to_np_dtype(types[port.name]) for port in self._session.get_inputs()
        }

    def run(self, feeds: Arrays) -> Arrays:
        # It misreads arrays in the other byte order, and takes only the declared types.
        native = {name: np.asarray(array, self.input_types[name], order="C") for name, array in feeds.items()}
        with blame("ONNX Runtime cannot run the reference"):
            values = self._session.run(None, native)
        return {port.name: value for port, value in zip(self._session.get_outputs(), values, strict=True)}


def spelled_out(original: onnx.ModelProto) -> onnx.ModelProto:
    """The same model without what ONNX Runtime refuses or misreads in a recurrent node."""
    proto = onnx.ModelProto()
    proto.CopyFrom(original)
    shapes = {tensor.name: tensor.dims for tensor in proto.graph.initializer}
    nodes = []
    for node in proto.graph.node:
        if node.op_type not in ("LSTM", "GRU", "RNN"):
            nodes.append(node)
            continue
        attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
        if node.input[2] in shapes:
            attributes.setdefault("hidden_size", shapes[node.input[2]][-1])
        if b"ThresholdedRelu" in attributes.get("activations", ()):
            takers = [
                name for name in attributes["activations"] if name in (*_DEFAULT_ALPHAS, b"Affine", b"ScaledTanh")
            ]
            given = attributes.get("activation_alpha", [])
            attributes["activation_alpha"] = given + [_DEFAULT_ALPHAS[name] for name in takers[len(given) :]]
        is_batch_first = attributes.pop("layout", 0)
        plain = helper.make_node(node.op_type, node.input, node.output, node.name, **attributes)
        nodes += _time_first(plain) if is_batch_first else [plain]
    proto.graph.ClearField("node")
    proto.graph.node.extend(nodes)
    return proto


def _time_first(node: onnx.NodeProto) -> list[onnx.NodeProto]:
    before, after, label = [], [], max(node.output)
    for place, name in enumerate(node.input):
        # X and the initial states.
        if name and place in (0, 5, 6):
            node.input[place] = f"~{label}~in{place}"
            before.append(helper.make_node("Transpose", [name], [node.input[place]], perm=[1, 0, 2]))
    for place, name in enumerate(node.output):
        if name:
            node.output[place] = f"~{name}"
            after.append(helper.make_node("Transpose", [f"~{name}"], [name], perm=[1, 0, 2] if place else [2, 0, 1, 3]))
    return [*before, node, *after]

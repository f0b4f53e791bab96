"""Rewrites an ONNX graph so that its recurrent nodes see one window, and start from the last window's state."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ..arrays import Array, Arrays
from .failure import ReferenceFailed
from .onnx_session import OnnxSession
from .references import OnnxReference

_RECURRENT = ("LSTM", "GRU", "RNN", "DynamicQuantizeLSTM")
_SLIDING = ("Conv", "ConvInteger", "ConvTranspose", "MaxPool", "AveragePool")
_LENGTHS, _H0, _C0 = 4, 5, 6


@dataclass
class _State:
    input: str
    output: str
    value: Array
    # 1 for the direction that is carried, once there is something to carry.
    mask: Array


class OnnxWindows:
    def __init__(self, reference: OnnxReference, shorter: Arrays, longer: Arrays, is_exact: bool) -> None:
        """The two inputs show which nodes run along time. `is_exact`: no input gives steps outside its window."""
        self._reference = reference
        self._proto = onnx.ModelProto()
        self._proto.CopyFrom(reference.proto)
        self._graph = self._proto.graph
        self._nodes: list[onnx.NodeProto] = []
        self._states: list[_State] = []

        layers = [node for node in self._graph.node if node.op_type in _RECURRENT and node.output and node.output[0]]
        slice_steps = [node.input[4] for node in self._graph.node if node.op_type == "Slice" and len(node.input) > 4]
        constants = {tensor.name: tensor for tensor in self._graph.initializer}
        probe = reference.exposing([node.output[0] for node in layers] + [*filter(None, {*slice_steps} - {*constants})])
        short, long = (probe.run(reference.to_graph_names(feeds)) for feeds in (shorter, longer))
        short |= {name: numpy_helper.to_array(constants[name]) for name in slice_steps if name in constants}
        along_time = {name for node in layers if len(short[name := node.output[0]]) != len(long[name])}
        if not along_time or any(node.op_type in ("Loop", "Scan") for node in self._graph.node):
            hint = " (with --history there is no need to)" if is_exact else ""
            raise ReferenceFailed(f"its recurrent layers are loops or unrolled, and cannot be opened up{hint}")

        reversed_values: set[str] = set()
        windowed: set[str] = set()
        for node in self._graph.node:
            if not is_exact and node.op_type in _SLIDING and windowed.intersection(node.input):
                raise ReferenceFailed(f"node {node.name!r} follows a recurrent layer and would see past the window")
            # Keras writes a backward layer as a forward one between two reversals.
            is_reversed = bool(node.input) and node.input[0] in reversed_values
            if is_reversed != _reverses(node, short) and node.op_type != "Shape":
                reversed_values.update(node.output)
            if node.output[0] in along_time or (windowed.intersection(node.input) and node.op_type != "Shape"):
                windowed.update(node.output)
            if node.output[0] in along_time:
                self._wrap(node, short[node.output[0]], is_reversed)
            else:
                self._nodes.append(node)
        for name in ("window", "spread", "window_reversed", "spread_reversed", "chunk"):
            self._declare(f"~{name}", np.zeros(0, np.int64))
        self._graph.ClearField("node")
        self._graph.node.extend(self._nodes)
        self._graph.ClearField("value_info")
        self._session = OnnxSession(self._proto)
        self._has_state = False

    def run(self, feeds: Arrays, steps: int, window: range, chunk_end: int | None) -> Arrays:
        """The outputs for all `steps` of the input, right only in `window`. The state is saved at `chunk_end`."""
        inside = np.array(window)
        spread = np.clip(np.arange(steps) - window.start, 0, len(window) - 1)
        controls = {
            "~window": inside,
            "~spread": spread,
            "~window_reversed": steps - 1 - inside[::-1],
            "~spread_reversed": len(window) - 1 - spread[::-1],
            "~chunk": np.arange(window.start, chunk_end or window.start + 1),
        }
        for state in self._states:
            controls |= {state.input: state.value, f"{state.input}_mask": state.mask * self._has_state}
        values = self._session.run(self._reference.to_graph_names(feeds) | controls)
        self._has_state = chunk_end is not None
        for state in self._states:
            state.value = values[state.output]
        return self._reference.to_model_names(values)

    def _wrap(self, original: onnx.NodeProto, y: Array, is_reversed: bool) -> None:
        node = onnx.NodeProto()
        node.CopyFrom(original)
        places = [_H0, _C0] if node.op_type.endswith("LSTM") else [_H0]
        node.input.extend([""] * (places[-1] + 1 - len(node.input)))
        node.input[_LENGTHS] = ""
        direction = next((attribute.s for attribute in node.attribute if attribute.name == "direction"), b"forward")
        if is_reversed and direction != b"forward":
            raise ReferenceFailed(f"node {node.name!r} runs backwards over a reversed sequence")
        if not is_reversed and direction != b"reverse":
            self._carry(node, places, y)
        suffix = "_reversed" * is_reversed
        node.input[0] = self._add("Gather", node.input[0], f"~window{suffix}")
        node.output[0] = f"~y{len(self._nodes)}"
        self._nodes += [node, helper.make_node("Gather", [node.output[0], f"~spread{suffix}"], original.output[:1])]

    def _carry(self, node: onnx.NodeProto, places: list[int], y: Array) -> None:
        """Adds a copy of the node that stops at the chunk's end, and starts both from what that gave last time."""
        mask = (np.arange(y.shape[1]) == 0).astype(y.dtype).reshape(-1, 1, 1)
        finals = []
        for place in places:
            name = f"~state{len(self._states)}"
            state = _State(name, f"{name}_next", np.zeros(y.shape[1:], y.dtype), mask)
            self._declare(name, state.value)
            self._declare(f"{name}_mask", mask)
            initial, carried = node.input[place], self._add("Mul", name, f"{name}_mask")
            if initial:
                carried = self._add(
                    "Add", carried, self._add("Sub", initial, self._add("Mul", initial, f"{name}_mask"))
                )
            node.input[place] = carried
            self._states.append(state)
            finals.append(state.output)
        inputs = [self._add("Gather", node.input[0], "~chunk"), *node.input[1:]]
        twin = helper.make_node(node.op_type, inputs, ["", *finals], domain=node.domain)
        twin.attribute.extend(node.attribute)
        self._nodes.append(twin)
        self._graph.output.extend(onnx.ValueInfoProto(name=name) for name in finals)

    def _add(self, op: str, *inputs: str) -> str:
        name = f"~{len(self._nodes)}"
        self._nodes.append(helper.make_node(op, inputs, [name]))
        return name

    def _declare(self, name: str, like: Array) -> None:
        dtype = helper.np_dtype_to_tensor_dtype(like.dtype)
        self._graph.input.append(helper.make_tensor_value_info(name, dtype, [None] * like.ndim))


def _reverses(node: onnx.NodeProto, values: Arrays) -> bool:
    is_backward_slice = node.op_type == "Slice" and len(node.input) > 4 and (values.get(node.input[4], 1) < 0)
    return node.op_type == "ReverseSequence" or bool(np.any(is_backward_slice))

"""Rewrites an ONNX graph so that its recurrent nodes see one window, and start from the last window's state."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ..arrays import Array, Arrays
from .failure import ReferenceFailed
from .onnx_frames import SLIDING, Frames
from .onnx_session import OnnxSession
from .references import OnnxReference

_LENGTHS, _H0, _C0 = 4, 5, 6
_PAST_THE_END = 1 << 31


@dataclass
class _State:
    input: str
    output: str
    value: Array
    # 1 for the direction that is carried, once there is something to carry.
    mask: Array


class OnnxWindows:
    def __init__(self, reference: OnnxReference, frames: Frames, is_exact: bool, global_nodes: list[str]) -> None:
        """`is_exact`: no input will give steps outside its window, so no node but the recurrent ones needs a change."""
        self._reference = reference
        self._frames = frames
        self._proto = onnx.ModelProto()
        self._proto.CopyFrom(reference.proto)
        self._graph = self._proto.graph
        self._nodes: list[onnx.NodeProto] = []
        self._states: list[_State] = []
        self._summarised: list[str] = []
        nodes = self._graph.node
        if not any(map(frames.is_layer, nodes)) or any(node.op_type in ("Loop", "Scan") for node in nodes):
            hint = " (with --history there is no need to)" if is_exact else ""
            raise ReferenceFailed(f"its recurrent layers are loops or unrolled, and cannot be opened up{hint}")
        if not is_exact and (others := {*global_nodes} - {node.name for node in nodes if frames.is_summary(node)}):
            raise ReferenceFailed(f"node {min(others)!r} would see the context that the padded convolutions need")

        reversed_values: set[str] = set()
        windowed: set[str] = set()
        for node in self._graph.node:
            if not is_exact and node.op_type in (*SLIDING, "ConvTranspose") and windowed.intersection(node.input):
                raise ReferenceFailed(f"node {node.name!r} follows a recurrent layer and would see past the window")
            # Keras writes a backward layer as a forward one between two reversals.
            is_reversed = not reversed_values.isdisjoint(frames.time_axes.keys() & set(node.input))
            if is_reversed != frames.reverses(node):
                reversed_values.update(node.output)
            if frames.is_layer(node) or (windowed.intersection(node.input) and node.op_type != "Shape"):
                windowed.update(node.output)
            if frames.is_layer(node):
                self._wrap(node, frames.values[node.output[0]], is_reversed)
            elif not is_exact and frames.is_summary(node):
                self._confine(node)
            else:
                self._nodes.append(node)
        for name in ("window", "spread", "window_reversed", "spread_reversed", "chunk"):
            self._declare(f"~{name}", np.zeros(0, np.int64))
        self._graph.ClearField("node")
        self._graph.node.extend(self._nodes)
        self._graph.ClearField("value_info")
        self._session = OnnxSession(self._proto)
        self._has_state = False

    def run(self, feeds: Arrays, steps: int, window: range, chunk_end: int | None, is_last: bool) -> Arrays:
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
        # A window that the sequence's end has clipped takes in all the rest.
        whole = range(window.start, _PAST_THE_END) if is_last else window
        spans = self._frames.read_by(whole) if self._summarised else {}
        for name in self._summarised:
            span, axis = spans.get(name, whole), self._frames.time_axes[name]
            bounds = {"start": span.start, "stop": span.stop, "axis": axis}
            controls |= {f"~{key}~{name}": np.array([value]) for key, value in bounds.items()}
        for state in self._states:
            controls |= {state.input: state.value, f"{state.input}_mask": state.mask * self._has_state}
        values = self._session.run(self._reference.to_graph_names(feeds) | controls)
        self._has_state = chunk_end is not None
        for state in self._states:
            state.value = values[state.output]
        return self._reference.to_model_names(values)

    def _confine(self, node: onnx.NodeProto) -> None:
        """Makes a reduction over time see only the frames that the window reads."""
        name = node.input[0]
        bounds = [f"~{key}~{name}" for key in ("start", "stop", "axis")]
        if name not in self._summarised:
            self._summarised.append(name)
            for bound in bounds:
                self._declare(bound, np.zeros(1, np.int64))
        node.input[0] = self._add("Slice", name, *bounds)
        self._nodes.append(node)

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
        inputs = [self._add("Gather", node.input[0], "~chunk"), *map(self._own_copy, node.input[1:])]
        twin = helper.make_node(node.op_type, inputs, ["", *finals], domain=node.domain)
        twin.attribute.extend(node.attribute)
        self._nodes.append(twin)
        self._graph.output.extend(onnx.ValueInfoProto(name=name) for name in finals)

    def _own_copy(self, name: str) -> str:
        """ONNX Runtime cannot rewrite int8 weights, as it must on AVX2, if two nodes share them."""
        values = self._frames.values.get(name)
        if values is None or values.dtype != np.int8:
            return name
        self._graph.initializer.append(numpy_helper.from_array(values, f"~copy{len(self._graph.initializer)}"))
        return self._graph.initializer[-1].name

    def _add(self, op: str, *inputs: str) -> str:
        name = f"~{len(self._nodes)}"
        self._nodes.append(helper.make_node(op, inputs, [name]))
        return name

    def _declare(self, name: str, like: Array) -> None:
        dtype = helper.np_dtype_to_tensor_dtype(like.dtype)
        self._graph.input.append(helper.make_tensor_value_info(name, dtype, [None] * like.ndim))

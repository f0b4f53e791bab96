"""The suite: bidirectional stacks with random weights, in the graph that PyTorch exports for them."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from brnn_rt import InputError

from ..arrays import Array

# Where each of ONNX's gates lies in PyTorch's weights.
_GATE_ORDER = {"LSTM": [0, 3, 1, 2], "GRU": [1, 0, 2], "RNN": [0]}
# ONNX files end at 2 GiB.
_MOST_NUMBERS = 400_000_000


@dataclass(frozen=True)
class Stack:
    cell: str
    steps: int
    batch: int
    features: int
    hidden: int
    layers: int

    @staticmethod
    def parse(text: str) -> Stack | None:
        """A name of the suite, or sizes such as `gru:100x1x80x256x2`. None if the text is neither."""
        if not (match := re.fullmatch(r"(lstm|gru|rnn):(.*)", text, re.IGNORECASE)):
            return (SUITE | {"tiny": TINY}).get(text)
        if not re.fullmatch(r"([1-9][0-9]{0,8}x){4}[1-9][0-9]{0,2}", match[2]):
            raise InputError(f"{text}: expected CELL:STEPSxBATCHxFEATURESxHIDDENxLAYERS, such as gru:100x1x80x256x2")
        stack = Stack(match[1].upper(), *map(int, match[2].split("x")))
        width = max(stack.features, 2 * stack.hidden)
        if max(16 * stack.hidden * stack.layers, stack.steps * stack.batch) * width > _MOST_NUMBERS:
            raise InputError(f"{text}: its weights or its values would pass {_MOST_NUMBERS:,} numbers")
        return stack

    def input(self) -> Array:
        return np.random.default_rng(1).standard_normal((self.batch, self.steps, self.features), np.float32)

    def weights(self) -> dict[str, Array]:
        """With PyTorch's names, gate order and initial range."""
        rng, rows = np.random.default_rng(0), len(_GATE_ORDER[self.cell]) * self.hidden
        weights = {}
        for layer in range(self.layers):
            width = 2 * self.hidden if layer else self.features
            shapes = {
                "weight_ih": [rows, width],
                "weight_hh": [rows, self.hidden],
                "bias_ih": [rows],
                "bias_hh": [rows],
            }
            for direction in ("", "_reverse"):
                for kind, shape in shapes.items():
                    weights[f"{kind}_l{layer}{direction}"] = (rng.random(shape, np.float32) * 2 - 1) / self.hidden**0.5
        return weights

    def to_torch(self) -> Any:
        import torch  # type: ignore[import-not-found, unused-ignore]

        module = getattr(torch.nn, self.cell)(
            self.features, self.hidden, self.layers, batch_first=True, bidirectional=True
        )
        module.load_state_dict({name: torch.from_numpy(array) for name, array in self.weights().items()})
        return module.eval()

    def to_onnx(self) -> onnx.ModelProto:
        """From `x`, [batch, time, features], to `y`, [batch, time, 2 * hidden]."""
        weights = self.weights()
        nodes: list[onnx.NodeProto] = []
        constants: list[onnx.TensorProto] = []

        def constant(value: Any) -> str:
            constants.append(numpy_helper.from_array(np.asarray(value), f"constant_{len(constants)}"))
            return constants[-1].name

        def node(op: str, *inputs: str, **attributes: Any) -> str:
            name = f"{op}_{len(nodes)}"
            nodes.append(helper.make_node(op, inputs, [name], name, **attributes))
            return name

        def both_directions(kind: str, layer: int) -> Array:
            pair = np.stack([weights[f"{kind}_l{layer}{direction}"] for direction in ("", "_reverse")])
            return pair.reshape(2, -1, self.hidden, *pair.shape[2:])[:, _GATE_ORDER[self.cell]].reshape(pair.shape)

        batch = node("Unsqueeze", node("Gather", node("Shape", "x"), constant(0)), constant([0]))
        zeros = node(
            "ConstantOfShape", node("Concat", constant([2 * self.layers]), batch, constant([self.hidden]), axis=0)
        )
        value = node("Transpose", "x", perm=[1, 0, 2])
        for layer in range(self.layers):
            w, r, input_bias, recurrent_bias = (
                both_directions(kind, layer) for kind in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
            )
            state = node("Slice", zeros, constant([2 * layer]), constant([2 * layer + 2]), constant([0]))
            value = node(
                self.cell,
                value,
                *map(constant, (w, r, np.hstack([input_bias, recurrent_bias]))),
                "",
                *[state] * (2 if self.cell == "LSTM" else 1),
                direction="bidirectional",
                hidden_size=self.hidden,
                **({"linear_before_reset": 1} if self.cell == "GRU" else {}),
            )
            value = node("Reshape", node("Transpose", value, perm=[0, 2, 1, 3]), constant([0, 0, -1]))
        nodes.append(helper.make_node("Transpose", [value], ["y"], "batch_first", perm=[1, 0, 2]))
        x = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", "time", self.features])
        y = helper.make_tensor_value_info("y", TensorProto.FLOAT, ["batch", "time", 2 * self.hidden])
        graph = helper.make_graph(nodes, "stack", [x], [y], constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


SUITE = {
    "small-text": Stack("LSTM", 100, 1, 16, 32, 3),
    "mobile-ocr": Stack("LSTM", 80, 1, 288, 48, 2),
    "line-ocr": Stack("LSTM", 520, 1, 25, 100, 1),
    "sentiment": Stack("LSTM", 31, 1, 256, 196, 1),
    "diarisation": Stack("LSTM", 589, 1, 60, 128, 4),
    "crnn": Stack("LSTM", 128, 1, 256, 256, 2),
    "speech": Stack("LSTM", 200, 1, 80, 512, 3),
    "gru": Stack("GRU", 100, 1, 128, 128, 2),
    "wide-gru": Stack("GRU", 200, 1, 80, 256, 2),
    "crnn-batch": Stack("LSTM", 128, 16, 256, 256, 2),
    "tagger-batch": Stack("LSTM", 40, 32, 100, 100, 1),
}
# Its time is all the cost of a call.
TINY = Stack("LSTM", 1, 1, 8, 8, 1)

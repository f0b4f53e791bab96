"""Well-known bidirectional architectures in Keras 3 on TensorFlow, with random weights."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import keras
import numpy as np
import onnx
from cases import VOCABULARY, Array, Sampler, draw, frames, save, tokens
from keras import layers, ops

WIDTH, HIDDEN, CLASSES = 10, 12, 6


@keras.saving.register_keras_serializable()
class PeepholeCell(layers.Layer):
    """An LSTM cell whose gates also see the memory."""

    def __init__(self, units: int, **options: Any) -> None:
        super().__init__(**options)
        self.units, self.state_size = units, [units, units]

    def build(self, shape: tuple[int, ...]) -> None:
        self.kernel = self.add_weight((shape[-1] + self.units, 4 * self.units))
        self.bias, self.peepholes = self.add_weight((4 * self.units,)), self.add_weight((3, self.units))

    def call(self, x: Any, states: list[Any]) -> tuple[Any, list[Any]]:
        h, c = states
        i, f, g, o = ops.split(ops.concatenate([x, h], -1) @ self.kernel + self.bias, 4, -1)
        c = ops.sigmoid(f + self.peepholes[1] * c) * c + ops.sigmoid(i + self.peepholes[0] * c) * ops.tanh(g)
        h = ops.sigmoid(o + self.peepholes[2] * c) * ops.tanh(c)
        return h, [h, c]

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "units": self.units}


class ProjectedCell(layers.Layer):
    """ELMo's LSTM cell: the memory is clipped, and the output is projected and clipped."""

    def __init__(self, units: int, outputs: int, limit: float) -> None:
        super().__init__()
        self.units, self.output_size, self.state_size, self.limit = units, outputs, [outputs, units], limit

    def build(self, shape: tuple[int, ...]) -> None:
        self.kernel = self.add_weight((shape[-1] + self.output_size, 4 * self.units))
        self.bias, self.projection = self.add_weight((4 * self.units,)), self.add_weight((self.units, self.output_size))

    def call(self, x: Any, states: list[Any]) -> tuple[Any, list[Any]]:
        h, c = states
        i, f, g, o = ops.split(ops.concatenate([x, h], -1) @ self.kernel + self.bias, 4, -1)
        c = ops.clip(ops.sigmoid(f) * c + ops.sigmoid(i) * ops.tanh(g), -self.limit, self.limit)
        h = ops.clip((ops.sigmoid(o) * ops.tanh(c)) @ self.projection, -self.limit, self.limit)
        return h, [h, c]


def phoneme_blstm() -> keras.Model:
    encoder = layers.Bidirectional(layers.RNN(PeepholeCell(HIDDEN), return_sequences=True))
    return keras.Sequential([keras.Input((None, 26)), encoder, layers.Dense(61, "softmax")])


def sentiment(embedding: int, units: int) -> keras.Model:
    encoder = layers.Bidirectional(layers.LSTM(units, dropout=0.2, recurrent_dropout=0.2))
    words = keras.Input((None,), dtype="int64")
    return keras.Sequential([words, layers.Embedding(400, embedding), encoder, layers.Dense(2, "softmax")])


def three_stacked() -> keras.Model:
    stack = [layers.Bidirectional(layers.LSTM(32, return_sequences=depth < 2)) for depth in range(3)]
    return keras.Sequential([keras.Input((None, WIDTH)), *stack, layers.Dense(1, "sigmoid")])


def elmo() -> keras.Model:
    """Two stacks that meet only in a scalar mix of their layers."""
    words = keras.Input((None,), dtype="int64")
    embedded = layers.Embedding(VOCABULARY, WIDTH)(words)
    stacks = []
    for x in (embedded, ops.flip(embedded, 1)):
        # Random weights never reach the paper's limit of 3.
        first, second = (layers.RNN(ProjectedCell(16, WIDTH, limit=0.2), return_sequences=True) for _ in range(2))
        low = first(x)
        stacks.append([x, low, low + second(low)])
    levels = [ops.concatenate([ahead, ops.flip(back, 1)], -1) for ahead, back in zip(*stacks, strict=True)]
    return keras.Model(words, 1.3 * (0.2 * levels[0] + 0.5 * levels[1] + 0.3 * levels[2]))


MODELS: dict[str, tuple[Callable[[], keras.Model], Sampler]] = {
    "phoneme_peepholes": (phoneme_blstm, frames(26)),
    "sentiment": (partial(sentiment, 256, 196), tokens),
    "sentiment_small": (partial(sentiment, 8, HIDDEN), tokens),
    "three_stacked": (three_stacked, frames(WIDTH)),
    "elmo": (elmo, tokens),
}


def export_model(model: keras.Model, inputs: list[list[Array]], folder: Path) -> None:
    # Keras starts biases at zero, which would hide a mistake with them.
    rng = np.random.default_rng(0)
    model.set_weights([rng.normal(0, max(len(weight), 10) ** -0.5, weight.shape) for weight in model.get_weights()])
    results = [model(sample if len(sample) > 1 else sample[0]) for sample in inputs]
    outputs = [[ops.convert_to_numpy(y) for y in keras.tree.flatten(result)] for result in results]
    with TemporaryDirectory() as scratch:
        file = Path(scratch, "model.onnx")
        model.export(str(file), format="onnx", verbose=False)
        save(folder, onnx.load(file), inputs, outputs)


def export(name: str, folder: Path) -> None:
    build, sampler = MODELS[name]
    export_model(build(), draw(sampler), folder)

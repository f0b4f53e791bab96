"""A case is a folder: model.onnx, and data.npz with inputs as in0/NAME and the framework's outputs as out0/NAME."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

Array = NDArray[Any]
# Draws a model's inputs for a batch size and a length.
Sampler = Callable[[np.random.Generator, int, int], list[Array]]

SIZES = [(2, 7), (1, 1), (3, 12), (1, 40)]
VOCABULARY = 50


def frames(width: int) -> Sampler:
    return lambda rng, batch, steps: [rng.standard_normal((batch, steps, width), dtype=np.float32)]


def tokens(rng: np.random.Generator, batch: int, steps: int) -> list[Array]:
    return [rng.integers(1, VOCABULARY, (batch, steps))]


def draw(sampler: Sampler, sizes: Sequence[tuple[int, int]] = SIZES) -> list[list[Array]]:
    rng = np.random.default_rng(0)
    return [sampler(rng, batch, steps) for batch, steps in sizes]


def save(folder: Path, model: onnx.ModelProto, inputs: list[list[Array]], outputs: list[list[Array]]) -> None:
    for node in model.graph.node:
        # Stack traces, which outweigh a small model.
        node.ClearField("metadata_props")
        node.ClearField("doc_string")
    arrays: dict[str, Any] = {}
    for side, ports, samples in (("in", model.graph.input, inputs), ("out", model.graph.output, outputs)):
        for index, sample in enumerate(samples):
            arrays |= {f"{side}{index}/{port.name}": array for port, array in zip(ports, sample, strict=True)}
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(model, folder / "model.onnx")
    np.savez_compressed(folder / "data.npz", **arrays)

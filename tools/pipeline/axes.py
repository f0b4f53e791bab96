"""Which axis of a model's inputs and outputs is time, which the batch and which the classes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from brnn_rt import Model

from ..arrays import Array


@dataclass(frozen=True)
class Axes:
    time: int | None
    batch: int | None
    role: str = ""


def input_axes(model: Model) -> dict[str, Axes]:
    plans = zip(model.inputs, model.program["time"]["inputs"], strict=True)
    return {port.name: Axes(plan["time_axis"], plan["batch_axis"], plan["role"]) for port, plan in plans}


def output_axes(model: Model) -> dict[str, Axes]:
    plans = zip(model.outputs, model.program["time"]["outputs"], strict=True)
    return {port.name: Axes(plan["time_axis"], plan["batch_axis"]) for port, plan in plans}


def main_input(model: Model) -> str:
    """The input that a file of one array, picture or recording is for."""
    axes = input_axes(model)
    return min(axes, key=lambda name: (axes[name].time is None, axes[name].role in ("state", "lengths")))


def frame_count(grid: dict[str, Any], samples: int) -> int:
    """How many frames of this grid an input of so many samples gives."""
    return int(max(0, grid["factor"] * ((samples + grid["offset"]) // grid["divisor"]) + grid["extra"]))


def output_grid(model: Model, name: str) -> dict[str, Any] | None:
    plans = zip(model.outputs, model.program["time"]["outputs"], strict=True)
    return next(plan.get("length") for port, plan in plans if port.name == name)  # type: ignore[no-any-return]


def as_frames(scores: Array, axes: Axes) -> Array:
    """An output as [batch, time, classes]. Axes that it lacks have size 1."""
    batch, time = axes.batch, axes.time
    free = [axis for axis in range(scores.ndim) if axis not in (batch, time)]
    # Where sizes are fixed, nothing shows an axis's meaning: the classes come last, and time is longer than the batch.
    leading = sorted(free[:-1], key=lambda axis: scores.shape[axis])
    if time is None and leading and (batch is not None or len(leading) > 1 or scores.shape[leading[0]] > 1):
        time = leading.pop()
    if batch is None and leading:
        batch = leading[0]
    known = [axis for axis in (batch, time) if axis is not None]
    classes = int(np.prod([size for axis, size in enumerate(scores.shape) if axis not in known]))
    sizes = [1 if axis is None else scores.shape[axis] for axis in (batch, time)]
    return np.moveaxis(scores, known, range(len(known))).reshape(*sizes, classes)


def cut(array: Array, axis: int, start: int, stop: int | None) -> Array:
    return array[(slice(None),) * axis + (slice(start, stop),)]

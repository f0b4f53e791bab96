"""Tries a plan before it is stored, so that a graph which the rules misjudge is refused and never streamed wrongly."""

from __future__ import annotations

import numpy as np

import brnn_rt
from brnn_rt._stream import run_streamed

from ..program import Array, Program
from ..writer import serialise
from .grid import CannotStreamError, Grid

_WHOLE = 1 << 40
_TOLERANCE = 1e-3


def check_plan(program: Program) -> None:
    """Windows that hold the whole sequence must give what one run gives, and short ones as many frames."""
    time = program.time
    model = brnn_rt.load(serialise(program), threads=1)
    samples = time["stream"]["setup_length"]
    try:
        # A length with samples left over shows more, if the model takes it.
        samples += time["stride"] + 1 if time["length_multiple"] == 1 else -samples % time["length_multiple"]
        feeds = _feeds(model, samples)
        whole = model.run(feeds)
    except brnn_rt.InputError:
        samples = time["stream"]["setup_length"]
        feeds = _feeds(model, samples)
        whole = model.run(feeds)
    chunk = Grid(**time["steps"]).length(samples) // 2 + 1
    exact = run_streamed(model.stream(chunk, _WHOLE, _WHOLE if time["global_nodes"] else None), feeds)
    short = run_streamed(model.stream(chunk, 0), feeds) if time["global_nodes"] else exact
    for name, frames in exact.items():
        got, want = np.nan_to_num(frames.astype(np.float64)), np.nan_to_num(whole[name].astype(np.float64))
        bound = _TOLERANCE * np.abs(want).max(initial=1)
        has_shape = got.shape == want.shape == short[name].shape
        if not has_shape or (frames.dtype.kind == "f" and not np.allclose(got, want, 0, bound)):
            raise CannotStreamError(f"output '{name}' depends on time in a way that windows cannot follow")


def _feeds(model: brnn_rt.Model, samples: int) -> dict[str, Array]:
    time, rng = model.program["time"], np.random.default_rng(0)
    feeds = {}
    for port, facts, sizes in zip(model.inputs, time["inputs"], time["probe_shapes"], strict=True):
        shape = [samples if axis == facts["time_axis"] else size for axis, size in enumerate(sizes)]
        is_noise = facts["role"] in ("frames", "state") and port.dtype.kind == "f"
        values = rng.random(shape) if is_noise else np.full(shape, samples if facts["role"] == "lengths" else 1)
        feeds[port.name] = values.astype(port.dtype)
    return feeds

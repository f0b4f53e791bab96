"""Tries a plan before it is stored, so that a graph which the rules misjudge is refused and never streamed wrongly."""

from __future__ import annotations

import numpy as np

import brnn_rt
from brnn_rt._stream import run_streamed

from ..program import Program
from ..writer import serialise
from .grid import CannotStreamError, Grid

_WHOLE = 1 << 40
_TOLERANCE = 1e-3


def check_plan(program: Program) -> None:
    """Windows that hold the whole sequence must give what one run gives."""
    time, rng = program.time, np.random.default_rng(0)
    samples = time["stream"]["setup_length"]
    model = brnn_rt.load(serialise(program), threads=1)
    feeds = {}
    for port, facts, shape in zip(model.inputs, time["inputs"], time["probe_shapes"], strict=True):
        is_noise = facts["role"] in ("frames", "state") and port.dtype.kind == "f"
        feeds[port.name] = (rng.random(shape) if is_noise else np.ones(shape)).astype(port.dtype)
        if facts["role"] == "lengths":
            feeds[port.name] *= samples
    chunk = Grid(**time["steps"]).length(samples) // 2 + 1
    stream = model.stream(chunk, _WHOLE, _WHOLE if time["global_nodes"] else None)
    whole = model.run(feeds)
    for name, frames in run_streamed(stream, feeds).items():
        got, want = np.nan_to_num(frames.astype(np.float64)), np.nan_to_num(whole[name].astype(np.float64))
        bound = _TOLERANCE * np.abs(want).max(initial=1)
        if got.shape != want.shape or (frames.dtype.kind == "f" and not np.allclose(got, want, 0, bound)):
            raise CannotStreamError(f"output '{name}' depends on time in a way that windows cannot follow")

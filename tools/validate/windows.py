"""Runs a reference on the windows that a stream uses, by cutting them from its input as a user would by hand."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from brnn_rt import Model

from ..arrays import Array, Arrays
from ..pipeline import Window
from ..pipeline.axes import as_frames, cut, frame_count, input_axes, output_axes, output_grid
from ..pipeline.windows import with_full_lengths
from .failure import ReferenceFailed
from .onnx_frames import Frames
from .onnx_windows import OnnxWindows
from .references import OnnxReference, Reference


@dataclass(frozen=True)
class _Piece:
    """The steps of one window, and the input that they need."""

    start: int
    chunk_end: int
    end: int
    # The step that the cut input begins with, and how many it gives.
    origin: int
    steps: int
    samples: slice

    @property
    def is_exact(self) -> bool:
        return (self.origin, self.steps) == (self.start, self.end - self.start)


def run_on_windows(model: Model, reference: Reference, feeds: Arrays, window: Window) -> Arrays:
    """Raises ReferenceFailed, with the reason, for a reference that cannot be made to see exactly those windows."""
    time = model.program["time"]
    carries = window.history is None
    if carries and not time["bidirectional"] and not time["global_nodes"]:
        return reference.run(feeds)
    samples = next(feeds[name].shape[axes.time] for name, axes in input_axes(model).items() if axes.time is not None)
    pieces = _pieces(model, window, samples)
    if len(pieces) > 1 and (nodes := time.get("neighbour_nodes")):
        raise ReferenceFailed(f"node {nodes[0]!r} follows a recurrent layer and may read across a window's edge")
    run = _runner(model, reference, feeds, pieces, carries)
    results = {}
    runs = [run(piece) for piece in pieces]
    for name, axes in output_axes(model).items():
        if (grid := output_grid(model, name)) and axes.time is not None and runs and name in runs[0]:
            parts = [np.moveaxis(outputs[name], axes.time, 0) for outputs in runs]
            is_log = np.allclose(np.exp(np.minimum(as_frames(runs[0][name], axes), 1)).sum(axis=2), 1, atol=1e-3)
            per_step = time["stride"] * grid["factor"] / grid["divisor"]
            joined = _join(parts, pieces, window, per_step, frame_count(grid, samples), is_log)
            results[name] = np.moveaxis(joined, 0, axes.time)
    return results


def _pieces(model: Model, window: Window, samples: int) -> list[_Piece]:
    time = model.program["time"]
    stride, padding, multiple = time["stride"], time["padding"], time["length_multiple"]
    steps = frame_count(time["steps"], samples)
    pieces = []
    for first in range(0, steps, window.chunk):
        start, chunk_end = max(0, first - (window.history or 0)), min(steps, first + window.chunk)
        end = min(steps, chunk_end + window.lookahead)
        origin = max(0, start + min(0, -padding // stride))
        stop = (end - 1) * stride - padding + time["receptive_field"]
        # Padding that follows the length must come out as it does for the whole input.
        stop = samples if end == steps else min(samples, stop + (samples - stop) % multiple)
        count = frame_count(time["steps"], stop - origin * stride)
        pieces.append(_Piece(start, chunk_end, end, origin, count, slice(origin * stride, stop)))
    return pieces


def _runner(
    model: Model, reference: Reference, feeds: Arrays, pieces: list[_Piece], carries: bool
) -> Callable[[_Piece], Arrays]:
    def inputs(samples: slice) -> Arrays:
        return _cut_inputs(model, feeds, samples)

    is_exact = all(piece.is_exact for piece in pieces)
    if len(pieces) <= 1 or (is_exact and not carries):
        return lambda piece: reference.run(inputs(piece.samples))
    if not isinstance(reference, OnnxReference):
        need = (
            "its forward state cannot be carried (it can be with --history)"
            if is_exact
            else "its padded convolutions need input from outside a window"
        )
        raise ReferenceFailed(f"only an ONNX reference can be opened up, and {need}")
    shorter = inputs(pieces[0].samples)
    axes = {name: port.time for name, port in input_axes(model).items() if port.time is not None}
    doubled = {name: np.repeat(shorter[name], 2, axis) for name, axis in axes.items()}
    frames = Frames(reference, shorter, with_full_lengths(model, shorter | doubled))
    windows = OnnxWindows(reference, frames, is_exact, model.program["time"]["global_nodes"])

    def run(piece: _Piece) -> Arrays:
        start, chunk_end, end = (step - piece.origin for step in (piece.start, piece.chunk_end, piece.end))
        is_last = piece.end == pieces[-1].end
        return windows.run(
            inputs(piece.samples), piece.steps, range(start, end), chunk_end if carries else None, is_last
        )

    return run


def _cut_inputs(model: Model, feeds: Arrays, samples: slice) -> Arrays:
    axes = input_axes(model)
    pieces = {
        name: cut(feeds[name], port.time, samples.start, samples.stop)
        for name, port in axes.items()
        if port.time is not None
    }
    return with_full_lengths(model, feeds | pieces)


def _join(parts: list[Array], pieces: list[_Piece], window: Window, per_step: float, count: int, is_log: bool) -> Array:
    """Time is the first axis of each part."""
    total = np.zeros((count, *parts[0].shape[1:]))
    weight = np.zeros((count,) + (1,) * (parts[0].ndim - 1))
    as_probabilities = is_log and window.blend
    for number, (part, piece) in enumerate(zip(parts, pieces, strict=True)):
        kept = (piece.start, piece.end) if window.blend else (number * window.chunk, piece.chunk_end)
        origin, start, end = (int(step * per_step) for step in (piece.origin, *kept))
        frames = part[start - origin : (count if kept[1] == pieces[-1].end else end) - origin].astype(float)
        total[start : start + len(frames)] += np.exp(frames) if as_probabilities else frames
        weight[start : start + len(frames)] += 1
    with np.errstate(divide="ignore", invalid="ignore"):
        return (np.log(total / weight) if as_probabilities else total / weight).astype(parts[0].dtype)

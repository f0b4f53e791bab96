"""Runs whole inputs through a stream."""

from __future__ import annotations

from dataclasses import asdict, dataclass

import numpy as np

from brnn_rt import InputError, Model
from brnn_rt._stream import Stream, run_streamed

from ..arrays import Array, Arrays
from .axes import input_axes, output_axes
from .files import as_inputs


@dataclass(frozen=True)
class Window:
    """The arguments of `Model.stream`, in recurrent steps."""

    chunk: int = 32
    lookahead: int = 16
    history: int | None = None
    blend: bool = False

    @classmethod
    def from_options(cls, chunk: int | None, lookahead: int | None, history: int | None, blend: bool) -> Window | None:
        """None if no option asks for a stream. The rest have the stream's defaults."""
        if chunk is None and lookahead is None and history is None and not blend:
            return None
        return cls(
            cls.chunk if chunk is None else chunk, cls.lookahead if lookahead is None else lookahead, history, blend
        )

    def open(self, model: Model, feeds: Arrays | None = None) -> Stream:
        """A stream that takes the inputs without a time axis from `feeds`."""
        kept = {name for name, axes in input_axes(model).items() if axes.time is None and axes.role != "lengths"}
        return model.stream(**asdict(self), inputs={name: feeds[name] for name in kept} if feeds else None)

    def check(self, model: Model) -> None:
        """Refuses the window or the model once, before any file is read."""
        if "reason" in model.program["time"] or all(axes.role != "fixed" for axes in input_axes(model).values()):
            self.open(model)

    def __str__(self) -> str:
        past = "state carried" if self.history is None else f"history {self.history}"
        return f"chunk {self.chunk}, look-ahead {self.lookahead}, {past}{', blended' * self.blend}"


def run_windows(model: Model, feeds: Arrays, window: Window) -> Arrays:
    """The outputs that have a time axis, as a stream gives them."""
    for name, full in with_full_lengths(model, feeds).items():
        if input_axes(model)[name].role == "lengths" and name in feeds and not np.array_equal(feeds[name], full):
            raise InputError(f"input {name!r} marks padding, which a stream would read; stream each row on its own")
    stream = window.open(model, feeds)
    return run_streamed(stream, {name: feeds[name] for name in stream.inputs})


def with_full_lengths(model: Model, feeds: Arrays) -> Arrays:
    """A stream's rows have no padding."""
    return as_inputs(model, {name: feeds[name] for name, axes in input_axes(model).items() if axes.role != "lengths"})


def name_outputs(stream: Stream, result: Array | tuple[Array, ...]) -> Arrays:
    return dict(zip(stream.outputs, result if isinstance(result, tuple) else [result], strict=True))


def join_blocks(model: Model, blocks: list[Arrays]) -> Arrays:
    if len(blocks) == 1:
        return blocks[0]
    axes = output_axes(model)
    return {name: np.concatenate([block[name] for block in blocks], axis=axes[name].time) for name in blocks[0]}

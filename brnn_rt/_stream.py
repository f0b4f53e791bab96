"""Streams: a bidirectional model run window by window, as its input arrives. docs/streaming.md has the rules."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _core
from ._arguments import as_arguments, as_list, whole_number
from ._errors import InputError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from ._model import Model

_CARRY_STATE = -1


class Stream(_core.Stream):
    """A live sequence, from `Model.stream`. It serves one thread at a time.

    `push`, `peek` and `flush` give the outputs that have a time axis: one array, or a tuple in the order of `outputs`.
    """

    __module__ = "brnn_rt"

    def __init__(
        self,
        model: Model,
        chunk: int,
        lookahead: int,
        history: int | None,
        blend: bool,
        inputs: Mapping[str, ArrayLike] | None,
    ) -> None:
        self.model = model
        self.chunk = whole_number("chunk", chunk, 1)
        self.lookahead = whole_number("lookahead", lookahead, 0)
        self.history = None if history is None else whole_number("history", history, 0)
        self.blend = bool(blend)
        super().__init__(
            model, self.chunk, self.lookahead, _CARRY_STATE if self.history is None else self.history, self.blend
        )
        self.stride, self.latency_steps, self.latency_samples = self._latency()
        self.inputs = [model.inputs[place].name for place in self._input_places]
        self.outputs = [model.outputs[place].name for place in self._output_places]
        self.input_axes, self.output_axes = ([axis for axis in axes if axis >= 0] for axes in self._axes)
        if not isinstance(inputs, Mapping | None):
            raise InputError(f"inputs is a {type(inputs).__name__}, expected a dict of the inputs without time")
        self._fixed = {name: np.array(value) for name, value in (inputs or {}).items()}
        if timed := [name for name in self.inputs if name in self._fixed]:
            raise InputError(f"input '{timed[0]}' has a time axis, so it is given to push")
        self._defaults = self._arrange((self._fixed,))

    def __reduce__(self) -> tuple[Any, ...]:
        return Stream, (self.model, self.chunk, self.lookahead, self.history, self.blend, self._fixed), self.save()

    def __setstate__(self, state: bytes) -> None:
        self.restore(state)

    def __repr__(self) -> str:
        return (
            f"<brnn_rt.Stream chunk={self.chunk} lookahead={self.lookahead} history={self.history} "
            f"blend={self.blend}: latency {self.latency_steps} steps, {self.latency_samples} samples>"
        )

    def _arrange(self, blocks: tuple[Any, ...]) -> list[Any]:
        """A value or None for each of the model's inputs, from the arguments of a push."""
        names = [port.name for port in self.model.inputs]
        if len(blocks) == 1 and isinstance(blocks[0], Mapping):
            given = blocks[0]
        elif len(blocks) in (len(self.inputs), len(names)):
            given = dict(zip(names if len(blocks) == len(names) else self.inputs, blocks, strict=True))
        else:
            raise InputError(f"expected a block for each of {self.inputs}, got {len(blocks)}")
        if unknown := [name for name in given if name not in names]:
            raise InputError(f"unknown input {unknown[0]!r}: expected {names}")
        return [given.get(name, default) for name, default in zip(names, self._defaults, strict=True)]


def push_many(model: Model, streams: Iterable[Stream], blocks: Iterable[Any]) -> list[Any]:
    streams, blocks = as_list("streams", streams), as_list("blocks", blocks)
    if len(streams) != len(blocks):
        raise InputError(f"expected a block for each of {len(streams)} streams, got {len(blocks)}")
    if streams and getattr(streams[0], "model", None) in model._siblings.values():
        model = streams[0].model
    return _core.push_many(model, streams, [as_arguments(block) for block in blocks])


def run_streamed(stream: Stream, feeds: Mapping[str, ArrayLike], block: int | None = None) -> dict[str, NDArray[Any]]:
    """Pushes whole inputs, `block` samples at a time or else at once, flushes, and joins the results."""
    arrays = {name: np.asarray(value) for name, value in feeds.items()}
    parts = [stream.push(arrays)] if block is None else [stream.push(piece) for piece in _pieces(stream, arrays, block)]
    parts.append(stream.flush())
    columns = [parts] if len(stream.outputs) == 1 else zip(*parts, strict=True)
    return {
        name: np.concatenate(column, axis)
        for name, axis, column in zip(stream.outputs, stream.output_axes, columns, strict=True)
    }


def _pieces(stream: Stream, arrays: dict[str, NDArray[Any]], block: int) -> Iterable[dict[str, NDArray[Any]]]:
    axes = dict(zip(stream.inputs, stream.input_axes, strict=True))
    lengths = [array.shape[axes[name]] for name, array in arrays.items() if axes.get(name, array.ndim) < array.ndim]
    for start in range(0, max([1, *lengths]), whole_number("block", block, 1)):
        yield {
            name: array[(slice(None),) * axes[name] + (slice(start, start + block),)]
            if axes.get(name, array.ndim) < array.ndim
            else array
            for name, array in arrays.items()
        }

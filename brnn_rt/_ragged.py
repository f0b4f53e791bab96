"""Sequences of different lengths, each with the result that it would have alone."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ._arguments import as_arguments, as_list, row_lengths
from ._errors import InputError, OutOfMemoryError
from ._records import Axes, Port

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from ._model import Model


def read_axes(ports: list[Port], facts: Iterable[Mapping[str, Any]]) -> list[Axes]:
    return [
        Axes(
            port.name,
            each.get("batch_axis"),
            each.get("time_axis"),
            each.get("role") == "lengths",
            each.get("length", {}),
        )
        for port, each in zip(ports, facts, strict=False)
    ]


def run_many(model: Model, sequences: Iterable[Any]) -> list[Any]:
    arguments = [
        (item,)
        if type(item) is np.ndarray
        else model._in_order(item)
        if isinstance(item, Mapping)
        else as_arguments(item)
        for item in as_list("sequences", sequences)
    ]
    outputs, width = model._run_many(arguments), len(model.outputs)
    return outputs if width == 1 else [tuple(outputs[at : at + width]) for at in range(0, len(outputs), width)]


def run_padded(model: Model, feeds: Mapping[str, ArrayLike], lengths: ArrayLike) -> list[NDArray[Any]]:
    """Cuts the rows out of a padded batch, runs them together, and pads their outputs with zeros."""
    time = model.program.get("time") or {}
    inputs = read_axes(model.inputs, time.get("inputs", ()))
    if all(axes.time is None for axes in inputs):
        raise InputError(f"lengths needs the model's time axis, but {time.get('reason', 'its file has none')}")
    if isinstance(feeds, Mapping):
        feeds = {axes.name: lengths for axes in inputs if axes.holds_lengths} | dict(feeds)
    arrays = model._checked(model._in_order(feeds))
    pairs = list(zip(inputs, arrays, strict=True))
    for port, (axes, array) in zip(model.inputs, pairs, strict=True):
        if port.shape is not None and len(port.shape) != array.ndim:
            raise InputError(f"input '{port.name}': expected shape {list(port.shape)}, got {list(array.shape)}")
        axes.check(array)
    count = _common_size("rows", {axes.name: x.shape[axes.batch] for axes, x in pairs if axes.batch is not None})
    steps = _common_size("steps", {axes.name: x.shape[axes.time] for axes, x in pairs if axes.time is not None})
    row_steps = row_lengths(lengths, count, steps)
    if count == 0:
        return model._run(arrays)
    try:
        outputs = model._run_many(list(zip(*(_rows(axes, x, row_steps) for axes, x in pairs), strict=True)))
    except InputError as error:
        raise InputError(str(error).replace("sequence", "row", 1)) from None
    columns = enumerate(read_axes(model.outputs, time["outputs"]))
    return [_padded(axes, outputs[index :: len(model.outputs)], steps) for index, axes in columns]


def _common_size(what: str, sizes: dict[str, int]) -> int:
    if len(set(sizes.values())) > 1:
        raise InputError(f"the inputs differ in their number of {what}: {sizes}")
    return next(iter(sizes.values()), 1)


def _rows(axes: Axes, array: NDArray[Any], lengths: list[int]) -> list[NDArray[Any]]:
    place: list[Any] = [*[slice(None)] * array.ndim, ...]
    rows = []
    for row, length in enumerate(lengths):
        if axes.batch is not None:
            place[axes.batch] = slice(row, row + 1)
        if axes.time is not None:
            place[axes.time] = slice(length)
        part = np.asarray(array[tuple(place)], order="C")
        rows.append(np.minimum(part, length) if axes.holds_lengths else part)
    return rows


def _padded(axes: Axes, rows: list[NDArray[Any]], steps: int) -> NDArray[Any]:
    axes.check(rows[0])
    if len({row.ndim for row in rows}) > 1 or (
        axes.batch is None and not all(np.array_equal(row, rows[0], equal_nan=True) for row in rows[1:])
    ):
        raise InputError(f"output '{axes.name}' has no axis of rows to pad; run_many gives each row's own")
    shape = [max(sizes) for sizes in zip(*(row.shape for row in rows), strict=True)]
    if axes.time is not None:
        shape[axes.time] = max(axes.frames(steps), shape[axes.time])
    if axes.batch is not None:
        height = shape[axes.batch]
        shape[axes.batch] *= len(rows)
    try:
        result = np.zeros(shape, rows[0].dtype)
    except MemoryError as error:
        raise OutOfMemoryError(f"output '{axes.name}': {error}") from None
    for number, row in enumerate(rows):
        place = list(map(slice, row.shape))
        if axes.batch is not None:
            place[axes.batch] = slice(number * height, number * height + row.shape[axes.batch])
        result[tuple(place)] = row
    return result

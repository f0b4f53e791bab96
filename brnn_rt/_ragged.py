"""Sequences of different lengths, each with the result that it would have alone."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ._arguments import as_arguments, as_list, row_lengths
from ._errors import InputError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from ._model import Model


def run_many(model: Model, sequences: Iterable[Any]) -> list[Any]:
    arguments = [
        model._in_order(sequence) if isinstance(sequence, Mapping) else as_arguments(sequence)
        for sequence in as_list("sequences", sequences)
    ]
    outputs, width = model._run_many(arguments), len(model.outputs)
    return outputs if width == 1 else [tuple(outputs[at : at + width]) for at in range(0, len(outputs), width)]


def run_padded(model: Model, feeds: Mapping[str, ArrayLike], lengths: ArrayLike) -> list[NDArray[Any]]:
    """Cuts the rows out of a padded batch, runs them together, and pads their outputs with zeros."""
    time = model.program.get("time") or {}
    inputs = time.get("inputs") or []
    timed = [index for index, facts in enumerate(inputs) if facts["role"] == "frames"]
    if not timed:
        raise InputError(f"lengths needs the model's time axis, but {time.get('reason', 'its file has none')}")
    if isinstance(feeds, Mapping):
        feeds = {facts["name"]: lengths for facts in inputs if facts["role"] == "lengths"} | dict(feeds)
    arrays = model._checked(model._in_order(feeds))
    count, steps = _common_size(inputs, arrays, "batch_axis"), _common_size(inputs, arrays, "time_axis")
    row_steps = row_lengths(lengths, count, steps)
    if count == 0 or min(row_steps) == steps:
        return model._run(arrays)
    columns = [_rows(facts, array, row_steps) for facts, array in zip(inputs, arrays, strict=True)]
    try:
        outputs = model._run_many(list(zip(*columns, strict=True)))
    except InputError as error:
        raise InputError(str(error).replace("sequence", "row", 1)) from None
    width = len(model.outputs)
    return [_padded(facts, outputs[index::width], steps) for index, facts in enumerate(time["outputs"])]


def _common_size(inputs: list[dict[str, Any]], arrays: list[NDArray[Any]], key: str) -> int:
    sizes = {
        facts["name"]: array.shape[facts[key]] if facts[key] < array.ndim else 0
        for facts, array in zip(inputs, arrays, strict=True)
        if facts[key] is not None
    }
    if len(set(sizes.values())) > 1:
        raise InputError(f"the inputs differ in their number of {'rows' if key == 'batch_axis' else 'steps'}: {sizes}")
    return next(iter(sizes.values()), 1)


def _rows(facts: dict[str, Any], array: NDArray[Any], lengths: list[int]) -> list[NDArray[Any]]:
    place = [slice(None)] * array.ndim
    rows = []
    for row, length in enumerate(lengths):
        if facts["batch_axis"] is not None:
            place[facts["batch_axis"]] = slice(row, row + 1)
        if facts["time_axis"] is not None:
            place[facts["time_axis"]] = slice(length)
        part = array[tuple(place)]
        rows.append(
            np.minimum(part, length) if facts["role"] == "lengths" else np.ascontiguousarray(part).reshape(part.shape)
        )
    return rows


def _padded(facts: dict[str, Any], rows: list[NDArray[Any]], steps: int) -> NDArray[Any]:
    shape = [max(sizes) for sizes in zip(*(row.shape for row in rows), strict=True)]
    if grid := facts["length"]:
        frames = grid["factor"] * ((steps + grid["offset"]) // grid["divisor"]) + grid["extra"]
        shape[facts["time_axis"]] = max(frames, shape[facts["time_axis"]])
    axis = facts["batch_axis"]
    if axis is None and any(not np.array_equal(row, rows[0], equal_nan=True) for row in rows[1:]):
        raise InputError(f"output '{facts['name']}' has no axis of rows to pad; run_many gives each row's own")
    height = 0 if axis is None else shape[axis]
    if axis is not None:
        shape[axis] *= len(rows)
    result = np.zeros(shape, rows[0].dtype)
    for number, row in enumerate(rows):
        place = [slice(size) for size in row.shape]
        if axis is not None:
            place[axis] = slice(number * height, number * height + row.shape[axis])
        result[tuple(place)] = row
    return result

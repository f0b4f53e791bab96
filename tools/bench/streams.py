"""A push that completes a chunk, against the peers' run of the same window."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

import brnn_rt
from brnn_rt import Model

from ..pipeline import Window, generate_inputs, run_windows
from ..pipeline.axes import cut, output_axes
from .cases import Case
from .race import OURS, Entry, Record, Settings, race


def race_streams(case: Case, settings: Settings, window: Window, many: int) -> Iterator[Record]:
    """One stream, then `many` in one call, for which the peers make one call each."""
    model = brnn_rt.load(case.content, 1)
    window.check(model)
    case = replace(case, feeds=generate_inputs(model, _steps(window)))
    for threads in settings.threads:
        for count in dict.fromkeys([1, many]):
            record = race(case, settings, threads, partial(_steady_push, window, count), count)
            yield record | {"case": f"{case.name}, {count} stream{'s' * (count > 1)}", "window": str(window)}


def _steps(window: Window) -> int:
    return (window.history or 0) + window.chunk + window.lookahead


def _steady_push(window: Window, count: int, model: Model, case: Case) -> Entry:
    streams = [window.open(model, case.feeds) for _ in range(count)]
    first = streams[0]
    samples = np.arange(window.chunk * first.stride)
    block = {
        name: case.feeds[name].take(samples, axis, mode="wrap")
        for name, axis in zip(first.inputs, first.input_axes, strict=True)
    }
    call = partial(first.push, *block.values()) if count == 1 else partial(model.push_many, streams, [block] * count)
    for _ in range(first.latency_samples // len(samples) + _steps(window) // window.chunk + 1):
        call()

    # A first chunk whose look-ahead reaches the input's end is the start of a whole run.
    outputs = run_windows(model, case.feeds, Window(window.chunk, _steps(window) - window.chunk))
    for name, array in outputs.items():
        axis = output_axes(model)[name].time or 0
        outputs[name] = cut(array, axis, 0, array.shape[axis] * window.chunk // _steps(window))
    return Entry(OURS, model.precision, call, outputs, is_start=True)

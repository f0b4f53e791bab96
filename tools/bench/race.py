"""Checks and times one case in this runtime and in its peers."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cache
from typing import Any

import numpy as np

import brnn_rt
from brnn_rt import Model
from brnn_rt._core import measure_peak

from ..arrays import Arrays
from ..convert.quantise import PRECISIONS
from ..validate.failure import ReferenceFailed
from ..validate.metrics import Tolerance, compare_arrays, tolerance_for
from ..validate.references import open_reference
from .cases import Case
from .peers import PEERS, Call
from .timing import time_calls

OURS = "brnn_rt"
Record = dict[str, Any]


@dataclass(frozen=True)
class Settings:
    # None is all of them, or only its own for a model that is quantised already.
    precisions: Sequence[str] | None
    threads: Sequence[int]
    peers: Sequence[str]
    seconds: float

    def load(self, case: Case, threads: int) -> list[Model]:
        stored = brnn_rt.load(case.content, 1).precision
        precisions = self.precisions or (PRECISIONS if stored == "fp32" else [stored])
        return [brnn_rt.load(case.content, threads, precision) for precision in precisions]


@dataclass(frozen=True)
class Entry:
    runtime: str
    precision: str
    call: Call
    outputs: Arrays
    multiply_adds: float | None = None
    # Whether the outputs are only the first frames of a whole run's.
    is_start: bool = False


@cache
def peak(precision: str) -> float:
    """One core's multiply-adds per second. Noise can only lower a measurement."""
    return max(measure_peak(precision) for _ in range(5))


def whole_run(model: Model, case: Case) -> Entry:
    inputs = [case.feeds[port.name] for port in model.inputs]
    work = sum(node.multiply_adds for node in model.profile(case.feeds))
    return Entry(OURS, model.precision, lambda: model(*inputs), model.run(case.feeds), work)


def race(
    case: Case, settings: Settings, threads: int, enter: Callable[[Model, Case], Entry] = whole_run, repeats: int = 1
) -> Record:
    """`enter` makes this runtime's entry. The peers need `repeats` runs of the case to do the same work."""
    entries = [enter(model, case) for model in settings.load(case, threads)]
    checker, coarsest, reference = _reference(case)
    peers, failures = _enter_peers(case, list(reference), settings.peers, threads, repeats)
    # A file that is quantised already runs in int8 in every peer.
    entries += [replace(peer, precision="int8") for peer in peers] if coarsest == "int8" else peers
    results = []
    for entry, timing in zip(entries, time_calls([entry.call for entry in entries], settings.seconds), strict=True):
        error, is_right = _check(entry, reference, tolerance_for(entry.precision, coarsest))
        rate = entry.multiply_adds and entry.multiply_adds / (timing.median_ms / 1e3)
        results.append(
            {
                "runtime": entry.runtime,
                "precision": entry.precision,
                **asdict(timing),
                "rms_error": error if math.isfinite(error) else None,
                "is_right": is_right,
                "share_of_peak": rate and rate / (peak(entry.precision) * threads),
            }
        )
    return {"case": case.name, "threads": threads, "reference": checker, "results": results, "failures": failures}


def _enter_peers(
    case: Case, output_names: Sequence[str], names: Sequence[str], threads: int, repeats: int
) -> tuple[list[Entry], dict[str, str]]:
    entries, failures = [], {}
    for name in names:
        # Each peer has exceptions of its own, and none of them should end the whole benchmark.
        try:
            if call := PEERS[name].prepare(case, threads):
                outputs = {output: np.asarray(value).copy() for output, value in zip(output_names, call(), strict=True)}
                entries.append(Entry(name, PEERS[name].precision, _repeated(call, repeats), outputs))
        except Exception as error:
            failures[name] = " ".join(str(error).split())[:200]
    return entries, failures


def _repeated(call: Call, count: int) -> Call:
    return call if count == 1 else lambda: [call() for _ in range(count)]


def _reference(case: Case) -> tuple[str, str, Arrays]:
    """What the outputs are checked against: its name, its precision and its own outputs."""
    model = brnn_rt.load(case.content, 1)
    if case.onnx_file:
        with suppress(ReferenceFailed):
            reference = open_reference(case.onnx_file, model)
            return "ONNX Runtime", reference.precision, reference.run(case.feeds)
    return f"{OURS} itself", model.precision, model.run(case.feeds)


def _check(entry: Entry, reference: Arrays, tolerance: Tolerance) -> tuple[float, bool]:
    """The worst output's relative RMS error, and whether all are within the tolerance."""
    differences = [
        compare_arrays(name, got, reference[name][tuple(map(slice, got.shape))] if entry.is_start else reference[name])
        for name, got in entry.outputs.items()
    ]
    return max(difference.rms_error for difference in differences), all(map(tolerance.allows, differences))

"""Times calls in alternating blocks, so that a change in the machine's speed falls on all of them alike."""

from __future__ import annotations

import gc
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

_BLOCKS = 7
# A call shorter than this would be much slowed by caches that another runtime has just filled.
_WARM_UP_BELOW_SECONDS = 0.02
_NAP_SECONDS = 0.005
_MOST_NAPS = 100


@dataclass(frozen=True)
class Timing:
    median_ms: float
    p99_ms: float
    best_ms: float
    calls: int


def time_calls(calls: Sequence[Callable[[], object]], seconds: float) -> list[Timing]:
    """Gives each call about so many seconds, and at least one run in each block."""
    samples: list[list[float]] = [[] for _ in calls]
    gc.disable()
    try:
        for _ in range(_BLOCKS):
            for call, durations in zip(calls, samples, strict=True):
                _wait_for_idle_workers()
                if not durations or durations[-1] < _WARM_UP_BELOW_SECONDS:
                    call()
                durations += time_block(call, seconds / _BLOCKS)
    finally:
        gc.enable()
    return [summarise(durations) for durations in samples]


def summarise(seconds: Sequence[float]) -> Timing:
    median, p99, best = (np.percentile(seconds, [50, 99, 0]) * 1e3).tolist()
    return Timing(median, p99, best, len(seconds))


def time_block(call: Callable[[], object], seconds: float) -> list[float]:
    clock, durations = time.perf_counter, []
    deadline = clock() + seconds
    while True:
        start = clock()
        call()
        end = clock()
        durations.append(end - start)
        if end >= deadline:
            return durations


def _wait_for_idle_workers() -> None:
    """Workers that spin after a call would take a core from the next runtime."""
    for _ in range(_MOST_NAPS):
        used = time.process_time()
        time.sleep(_NAP_SECONDS)
        if time.process_time() - used < _NAP_SECONDS / 10:
            return

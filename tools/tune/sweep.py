"""Streams the user's files with each setting, and compares the results with whole runs."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from brnn_rt import InputError, Model
from brnn_rt._stream import run_streamed

from ..arrays import Arrays
from ..pipeline import Window, read_inputs
from ..pipeline.axes import frame_count, input_axes, main_input
from ..pipeline.files import naming
from ..validate.metrics import Difference, compare_outputs, pool

Measure = Literal["text", "frames", "values"]


@dataclass(frozen=True)
class Trial:
    window: Window
    precision: str
    latency_steps: int
    latency_samples: int
    agreement: float
    # Processor time, which other programs do not disturb, as a multiple of that of the whole runs.
    cost: float


class Sweep:
    """Holds one file at a time, so that any number of them fit in memory."""

    def __init__(self, model: Model, files: Sequence[Path], measure: Measure | None) -> None:
        self._model, self._files = model, files
        self.longest_steps = 0
        own_differences = []
        for file in files:
            feeds, outputs, _ = self._whole_run(file)
            self.longest_steps = max(self.longest_steps, self._steps(feeds))
            with naming(file):
                streamed = {name: outputs[name] for name in Window().open(model, feeds).outputs}
                own_differences.append(compare_outputs(model, streamed, outputs))
        if not self.longest_steps:
            raise InputError("the inputs are too short to give the model one step")
        pooled = pool(own_differences)
        possible = [kind for kind in ("text", "frames", "values") if self._agreements(pooled, kind)]
        if measure and measure not in possible:
            raise InputError(f"--measure {measure}: this model's outputs can be compared by {' or '.join(possible)}")
        self.measure = measure or possible[0]

    def run(self, settings: Sequence[tuple[Model, Window]], show: Callable[[float], None]) -> list[Trial]:
        """`show` takes the share of the work that is done."""
        differences: list[list[Difference]] = [[] for _ in settings]
        seconds, latencies, whole_seconds = [0.0] * len(settings), {}, 0.0
        for done, file in enumerate(self._files):
            feeds, whole, duration = self._whole_run(file)
            whole_seconds += duration
            for index, (model, window) in enumerate(settings):
                with naming(file):
                    stream = window.open(model, feeds)
                    start = time.process_time()
                    # A chunk at a time, as a live source gives it.
                    got = run_streamed(
                        stream, {name: feeds[name] for name in stream.inputs}, window.chunk * stream.stride
                    )
                    seconds[index] += time.process_time() - start
                    differences[index] = pool([differences[index], compare_outputs(model, got, whole)])
                latencies[window] = (stream.latency_steps, stream.latency_samples)
                show((done + (index + 1) / len(settings)) / len(self._files))
        return [
            Trial(window, model.precision, *latencies[window], self._agreement(pooled), duration / whole_seconds)
            for (model, window), pooled, duration in zip(settings, differences, seconds, strict=True)
        ]

    def _whole_run(self, file: Path) -> tuple[Arrays, Arrays, float]:
        feeds = read_inputs(self._model, file)
        with naming(file):
            # The first run pays for cold caches and new memory.
            self._model.run(feeds)
            start = time.process_time()
            outputs = self._model.run(feeds)
        return feeds, outputs, time.process_time() - start

    def _steps(self, feeds: Arrays) -> int:
        name = main_input(self._model)
        samples = feeds[name].shape[input_axes(self._model)[name].time or 0]
        return frame_count(self._model.program["time"]["steps"], samples)

    def _agreement(self, differences: Sequence[Difference]) -> float:
        if any(difference.problem for difference in differences):
            return 0.0
        return max(0.0, min(self._agreements(differences, self.measure)))

    def _agreements(self, differences: Sequence[Difference], measure: str) -> list[float]:
        """Of the output that has the labels, or else of each that can be compared in this way."""
        labelled = self._model.metadata.get("scores", {}).get("output")
        chosen = [difference for difference in differences if difference.name == labelled] or differences
        if measure == "text":
            return [1 - each.character_error_rate for each in chosen if each.character_error_rate is not None]
        if measure == "frames":
            return [each.agreement for each in chosen if each.agreement is not None]
        return [1 - each.rms_error for each in chosen]


def frontier(trials: Sequence[Trial]) -> list[Trial]:
    """Those that agree better than any with less latency, or as little."""
    best: list[Trial] = []
    for trial in sorted(trials, key=lambda trial: (trial.latency_samples, -trial.agreement, trial.cost)):
        if not best or trial.agreement > best[-1].agreement:
            best.append(trial)
    return best


def recommend(trials: Sequence[Trial], least_agreement: float) -> Trial | None:
    """The lowest latency that agrees well enough, and of those the cheapest."""
    enough = (trial for trial in trials if trial.agreement >= least_agreement)
    return min(enough, key=lambda trial: (trial.latency_samples, trial.cost), default=None)

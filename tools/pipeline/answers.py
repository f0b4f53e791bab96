"""From a model's outputs to text or labelled segments."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from brnn_rt import InputError, Model, decode

from ..arrays import Array, Arrays
from .axes import as_frames, frame_count, input_axes, output_axes, output_grid


@dataclass(frozen=True)
class Segment:
    """A symbol of a text, or a run of frames with one label.

    `start` and `end` are seconds for a model that takes audio, and otherwise frames of the output, `end` exclusive.
    """

    label: str
    start: float
    end: float
    confidence: float
    row: int = 0


@dataclass(frozen=True)
class Answer:
    """`text` is a CTC model's reading, a line for each row. Without labels there are only the outputs."""

    outputs: Arrays = field(repr=False)
    text: str | None = None
    segments: list[Segment] | None = None


def read_answer(model: Model, outputs: Arrays, feeds: Arrays | None = None, beam: int | None = None) -> Answer:
    """Decodes the outputs. With `feeds`, the padding that a lengths input marks is left out."""
    if "scores" not in model.metadata:
        return Answer(outputs)
    reader = Reader(model, beam)
    rows = [list(reader.segments([scores], row)) for row, scores in enumerate(reader.rows(outputs, feeds))]
    text = "\n".join("".join(segment.label for segment in row) for row in rows) if reader.gives_text else None
    return Answer(outputs, text, [segment for row in rows for segment in row])


class Reader:
    """Decodes the output that the model's labels belong to."""

    def __init__(self, model: Model, beam: int | None = None) -> None:
        self._model = model
        self._metadata = model.metadata
        self._labels: list[str] = self._metadata["labels"]
        self._kind: Any = self._metadata["scores"]["kind"]
        self._beam = beam
        self.output: str = self._metadata["scores"]["output"]
        self.gives_text = "blank" in self._metadata
        self._axes = output_axes(model)[self.output]
        self._grid = output_grid(model, self.output)
        self._seconds_per_frame, self._first_second = self._clock()

    def rows(self, outputs: Arrays, feeds: Arrays | None = None) -> list[Array]:
        """Each row's scores as [frames, classes]."""
        if self.output not in outputs:
            raise InputError(f"the labels belong to output {self.output!r}, which has no time axis to stream along")
        frames = as_frames(outputs[self.output], self._axes)
        for name, axes in input_axes(self._model).items():
            if feeds and self._grid and axes.role == "lengths" and feeds[name].size == len(frames):
                lengths = feeds[name].reshape(-1).tolist()
                if max(lengths, default=0) > frames.shape[1]:
                    lengths = [frame_count(self._grid, length) for length in lengths]
                return [row[:length] for row, length in zip(frames, lengths, strict=True)]
        return list(frames)

    def segments(self, blocks: Iterable[Array], row: int = 0) -> Iterator[Segment]:
        """Reads one row's scores, and gives each segment as soon as later blocks cannot change it."""
        blocks = map(_refuse_nan, blocks)
        spans = self._symbols(blocks) if self.gives_text else self._runs(blocks)
        for label, start, end, confidence in spans:
            yield Segment(self._labels[label], self._position(start), self._position(end), confidence, row)

    def best_classes(self, scores: Array) -> Array:
        """The class of each frame, or -1 where the only class is absent."""
        if crf := self._metadata.get("crf"):
            arrays = {name: np.array(values, np.float32) for name, values in crf.items()}
            return np.array(decode.viterbi(scores, **arrays).tags, np.int64)
        if len(self._labels) == 1:
            return np.where(self._probabilities(scores)[:, 0] > 0.5, 0, -1)
        return self._probabilities(scores).argmax(axis=1)  # type: ignore[no-any-return]

    def _symbols(self, blocks: Iterable[Array]) -> Iterator[tuple[int, int, int, float]]:
        blank = self._metadata["blank"]
        if self._beam:
            readings: Iterable[Any] = decode.ctc_beam(_joined(blocks), self._beam, blank=blank, kind=self._kind)
        else:
            readings = map(decode.CtcStream(blank, kind=self._kind).push, blocks)
        for reading in readings:
            for label, frame, confidence in zip(reading.ids, reading.frames, reading.confidences, strict=True):
                yield label, frame, frame + 1, confidence

    def _runs(self, blocks: Iterable[Array]) -> Iterator[tuple[int, int, int, float]]:
        if "crf" in self._metadata:
            blocks = [_joined(blocks)]
        label, start, end, total = -1, 0, 0, 0.0
        for scores in blocks:
            if not len(scores):
                continue
            classes = self.best_classes(scores)
            firsts = np.flatnonzero(np.diff(classes, prepend=-2))
            sums = np.add.reduceat(self._probabilities(scores)[np.arange(len(classes)), classes], firsts, dtype=float)
            counts = np.diff(firsts, append=len(classes))
            for new_label, count, part in zip(classes[firsts].tolist(), counts.tolist(), sums.tolist(), strict=True):
                if new_label != label:
                    if label >= 0:
                        yield label, start, end, total / (end - start)
                    label, start, total = new_label, end, 0.0
                end, total = end + count, total + part
        if label >= 0:
            yield label, start, end, total / (end - start)

    def _probabilities(self, scores: Array) -> Array:
        """One score a frame is the probability of the last label."""
        if scores.shape[1] == 1:
            positive = scores if self._kind == "probabilities" else (1 + np.tanh(scores / 2)) / 2
            return np.concatenate([1 - positive, positive], axis=1)[:, -len(self._labels) :]
        if self._kind == "probabilities":
            return scores
        powers = np.exp(scores - scores.max(axis=1, keepdims=True))
        return powers / powers.sum(axis=1, keepdims=True)  # type: ignore[no-any-return]

    def _clock(self) -> tuple[float | None, float]:
        audio, time = self._metadata.get("audio"), self._model.program["time"]
        if not audio or not self._grid:
            return None, 0.0
        sample = audio.get("hop", 1) / audio["sample_rate"]
        # A step stands for the stride in the middle of its receptive field.
        margin = (time["receptive_field"] - time["stride"]) / 2 - time["padding"] if "stride" in time else 0
        return self._grid["divisor"] / self._grid["factor"] * sample, margin * sample

    def _position(self, frame: int) -> float:
        if self._seconds_per_frame is None:
            return frame
        return round(max(0.0, self._first_second + frame * self._seconds_per_frame), 6) if frame else 0.0


def _joined(blocks: Iterable[Array]) -> Array:
    return np.concatenate(list(blocks))


def _refuse_nan(scores: Array) -> Array:
    if np.isnan(scores).any():
        raise InputError("the model's scores hold NaN, so they have no best label; check the input for NaN")
    return scores

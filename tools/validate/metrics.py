"""How far outputs are from a reference's, and how far they may be."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from rapidfuzz.distance import Levenshtein

from brnn_rt import Model

from ..arrays import Array, Arrays
from ..pipeline.answers import Reader
from ..pipeline.axes import as_frames, output_axes


@dataclass(frozen=True)
class Difference:
    """One output against the reference's. It keeps sums and counts, so that inputs can be pooled."""

    name: str
    # The largest |got - want| / max(1, |want|).
    max_error: float = 0.0
    squared_error: float = 0.0
    squared_reference: float = 0.0
    frames: int = 0
    agreeing_frames: int = 0
    # The CTC readings' edit distance, and the length of the reference's.
    edits: int | None = None
    symbols: int | None = None
    # Why the numbers could not be compared.
    problem: str | None = None
    is_discrete: bool = False

    @property
    def rms_error(self) -> float:
        """Relative to the reference's RMS."""
        if self.problem:
            return math.inf
        return math.sqrt(self.squared_error / self.squared_reference) if self.squared_reference else self.max_error

    @property
    def agreement(self) -> float | None:
        """The share of frames with the reference's best class."""
        return self.agreeing_frames / self.frames if self.frames else None

    @property
    def character_error_rate(self) -> float | None:
        return None if self.edits is None else self.edits / max(1, self.symbols or 0)

    @staticmethod
    def merge(parts: Sequence[Difference]) -> Difference:
        read = [part for part in parts if part.edits is not None]
        return Difference(
            parts[0].name,
            max(part.max_error for part in parts),
            sum(part.squared_error for part in parts),
            sum(part.squared_reference for part in parts),
            sum(part.frames for part in parts),
            sum(part.agreeing_frames for part in parts),
            sum(part.edits or 0 for part in read) if read else None,
            sum(part.symbols or 0 for part in read) if read else None,
            next((part.problem for part in parts if part.problem), None),
            any(part.is_discrete for part in parts),
        )

    def to_json(self) -> dict[str, Any]:
        fields = ("name", "max_error", "rms_error", "agreement", "edits", "symbols", "character_error_rate", "problem")
        return {field: None if (value := getattr(self, field)) == math.inf else value for field in fields}


@dataclass(frozen=True)
class Tolerance:
    """Bounds on `Difference.max_error` and `.rms_error`. None is no bound."""

    max_error: float | None
    rms_error: float | None

    def allows(self, difference: Difference) -> bool:
        if difference.problem:
            return False
        # How far apart two class numbers are means nothing: only the share that differ counts.
        if difference.is_discrete:
            return 1 - (difference.agreement or 0) <= (self.rms_error or 0) or not difference.frames
        if self.max_error is not None and difference.max_error > self.max_error:
            return False
        # An output that is all but zero has no meaningful relative error.
        return self.rms_error is None or min(difference.rms_error, 10 * difference.max_error) <= self.rms_error

    def __str__(self) -> str:
        bounds = (("max", self.max_error), ("RMS", self.rms_error))
        return ", ".join(f"{name} {bound:.2g}" for name, bound in bounds if bound is not None)


# From the finest to the coarsest.
TOLERANCES = {
    "fp32": Tolerance(2e-3, 1e-4),
    "int16": Tolerance(5e-2, 5e-3),
    "fp16": Tolerance(5e-2, 1e-2),
    "int8": Tolerance(None, 1e-1),
}
# How many times the error of a right conversion a model may have.
MARGIN = 3


def tolerance_for(*precisions: str) -> Tolerance:
    """That of the coarsest."""
    return TOLERANCES[max(precisions, key=list(TOLERANCES).index)]


def compare_outputs(model: Model, got: Arrays, want: Arrays) -> list[Difference]:
    """One difference for each output that both have."""
    axes = output_axes(model)
    reader = Reader(model) if "scores" in model.metadata else None
    differences = []
    for name in (name for name in got if name in want):
        difference = compare_arrays(name, got[name], want[name])
        if not difference.problem and not difference.is_discrete:
            pair = [as_frames(np.asarray(outputs[name], np.float32), axes[name]) for outputs in (got, want)]
            if reader and name == reader.output and not np.isnan(pair[1]).any():
                difference = _with_answers(difference, reader, *pair)
            elif pair[0].shape[2] > 1 and (axes[name].time is not None or got[name].ndim <= 2 or len(got) == 1):
                difference = _with_agreement(difference, pair[0].argmax(axis=2), pair[1].argmax(axis=2))
        differences.append(difference)
    return differences


def compare_arrays(name: str, got: Array, want: Array) -> Difference:
    if got.shape != want.shape:
        return Difference(name, math.inf, problem=f"shape {got.shape}, but the reference's is {want.shape}")
    errors, finite_want = _errors(got, want)
    if unmatched := int(np.isnan(errors).sum()):
        return Difference(name, math.inf, problem=f"{unmatched} values are NaN or infinite on one side only")
    difference = Difference(
        name,
        float((errors / np.maximum(1, np.abs(finite_want))).max(initial=0)),
        float(np.square(errors).sum()),
        float(np.square(finite_want).sum()),
        is_discrete=got.dtype.kind != "f",
    )
    return _with_agreement(difference, got, want) if difference.is_discrete else difference


def error_by_frame(model: Model, name: str, got: Array, want: Array) -> Array:
    """The largest scaled error in each frame of an output."""
    errors, finite_want = _errors(got, want)
    scaled = as_frames(errors / np.maximum(1, np.abs(finite_want)), output_axes(model)[name])
    return scaled.max(axis=(0, 2), initial=0)  # type: ignore[no-any-return]


def pool(cases: Iterable[Sequence[Difference]]) -> list[Difference]:
    """Each output's difference over all cases."""
    by_name: dict[str, list[Difference]] = {}
    for case in cases:
        for difference in case:
            by_name.setdefault(difference.name, []).append(difference)
    return [Difference.merge(parts) for parts in by_name.values()]


def _errors(got: Array, want: Array) -> tuple[Array, Array]:
    """The absolute errors, NaN where NaNs or infinities do not coincide; and `want` with those as zeros."""
    got, want = np.asarray(got, np.float64), np.asarray(want, np.float64)
    finite = np.isfinite(got) & np.isfinite(want)
    coincide = (got == want) | (np.isnan(got) & np.isnan(want))
    finite_want = np.where(finite, want, 0)
    return np.where(finite | coincide, np.abs(np.where(finite, got, 0) - finite_want), np.nan), finite_want


def _with_agreement(difference: Difference, got: Array, want: Array) -> Difference:
    return replace(difference, frames=want.size, agreeing_frames=int((got == want).sum()))


def _with_answers(difference: Difference, reader: Reader, got: Array, want: Array) -> Difference:
    classes = [np.array([reader.best_classes(row) for row in frames]) for frames in (got, want)]
    difference = _with_agreement(difference, *classes)
    if not reader.gives_text:
        return difference
    ours, theirs = ([[part.label for part in reader.segments([row])] for row in frames] for frames in (got, want))
    return replace(difference, edits=sum(map(Levenshtein.distance, ours, theirs)), symbols=sum(map(len, theirs)))

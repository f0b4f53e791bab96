"""Conversion as users ask for it: with labels and preprocessing, and checked against the source."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

from onnx import load_external_data_for_model

import brnn_rt
from brnn_rt import InputError, Model

from .arrays import Array
from .convert import conversion
from .convert.program import Program
from .convert.source import Source, read_source
from .convert.summary import Summary
from .display import printable
from .inspection import describe_metadata
from .pipeline.files import PathLike, check_destination
from .pipeline.metadata import RESERVED_KEYS, Recipe, describe
from .validate import Validation, validate
from .validate.metrics import tolerance_for
from .validate.references import open_reference

# (steps, rows). The check is part of every conversion, so it is short.
_CHECKED_SIZES = [(13, 2), (41, 1)]
# So many times the tolerance is more than rounding explains.
_SLACK = 5


class CheckFailedError(brnn_rt.ModelError):
    """The converted model does not give its source's outputs. Nothing was written."""


@dataclass(frozen=True)
class Conversion:
    summary: Summary
    metadata: dict[str, Any]
    # None if the check was not asked for, or could not be made.
    validation: Validation | None
    verdict: str

    def __str__(self) -> str:
        stored = [f"{name.title()}: {text}" for name, text in describe_metadata(self.metadata)]
        return "\n".join(map(printable, [*str(self.summary).split("\n"), *stored, f"Check: {self.verdict}"]))


def convert(
    source: Source,
    destination: PathLike,
    precision: str = "fp32",
    *,
    labels: PathLike | Sequence[str] | None = None,
    blank: str | None = None,
    crf: PathLike | Mapping[str, Array] | None = None,
    image_height: int | None = None,
    image_layout: str | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    bgr: bool = False,
    sample_rate: int | None = None,
    hop: int | None = None,
    check: bool = True,
    **options: Unpack[conversion.Options],
) -> Conversion:
    """Writes an ONNX model as a .brnn file, whole or not at all. Print the result for a summary.

    The options from `labels` to `hop` are those of `brnn convert`. With `check`, the model must first give the
    source's outputs on random inputs, if ONNX Runtime can run the source.
    """
    recipe = Recipe(labels, blank, crf, image_height, image_layout, mean, std, bgr, sample_rate, hop)
    check_destination(Path(destination), [labels, crf])
    if taken := [key for key in RESERVED_KEYS if key in (options.get("metadata") or {})]:
        raise InputError(f"the metadata key {taken[0]!r} is reserved; use the keywords for labels and preprocessing")
    if image_height is not None:
        # The converter runs the model to find its time axis, and may not guess a height that is not declared.
        options["metadata"] = {**(options.get("metadata") or {}), "image": {"height": image_height}}
    metadata: dict[str, Any] = {}
    outcome: tuple[Validation | None, str] = None, "not asked for"

    def finish(program: Program, model: Model) -> None:
        nonlocal outcome
        metadata.update(describe(model, recipe))
        program.metadata |= metadata
        model.metadata |= metadata
        if check:
            outcome = _check(model, source, options)

    summary = conversion.convert(source, destination, precision, finish=finish, **options)
    return Conversion(summary, metadata, *outcome)


def _check(model: Model, source: Source, options: conversion.Options) -> tuple[Validation | None, str]:
    read = read_source(source)
    if read.path:
        load_external_data_for_model(read.model, str(read.path.parent))

    def compare(converted: Model, slack: float) -> Validation:
        usual = tolerance_for(converted.precision, reference.precision)
        most, rms = (bound and bound * slack for bound in (usual.max_error, usual.rms_error))
        return validate(converted, reference, tolerance=most, rms_tolerance=rms, sizes=_CHECKED_SIZES)

    try:
        reference = open_reference(read.model, model)
        result = compare(model, 1)
    except InputError as error:
        return None, f"not made: {error}"
    rms_error = max(difference.rms_error for difference in result.outputs)
    errors = f"RMS error {rms_error:.1e}, max error {max(one.max_error for one in result.outputs):.1e}"
    if result.passed:
        return result, f"agrees with the source in ONNX Runtime on random inputs ({errors})"
    # Noise can be far harder on a narrow type than real input is, and a deep model magnifies even float32's rounding.
    is_fp32 = model.precision == "fp32"
    unrounded = compare(model if is_fp32 else brnn_rt.load(conversion.convert_to_bytes(source, **options), 1), _SLACK)
    if unrounded.passed:
        return result, (
            f"past the tolerance for {model.precision} on random inputs ({errors}), though rounding may explain it; "
            "run `brnn validate` on your own data before you rely on it"
        )
    raise CheckFailedError(
        f"{read.name} was not converted: the result differs from ONNX Runtime's. --no-check writes it all the same.\n\n"
        f"{unrounded}"
    )

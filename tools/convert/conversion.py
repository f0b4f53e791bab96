"""Converts ONNX models to .brnn files."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, TypedDict, Unpack

import brnn_rt

from ..atomic import write_atomically
from .fusions import FUSIONS, fuse
from .lift import lift_cells, repair_frozen_lengths
from .limits import Limits
from .lower import lower
from .passes import written_out
from .program import Program
from .prune import prune
from .quantise import PRECISIONS, mark_float_layers, quantise
from .scans import describe_scans
from .simplify import simplify
from .source import MALFORMED, Source, SourceModel, read_source
from .summary import Summary, summarise
from .time import TimeAxis, plan_time
from .writer import serialise


class Options(TypedDict, total=False):
    # Overrides the time axis that is found.
    time_axis: TimeAxis
    # Stored in the file as it is. It must be JSON.
    metadata: Mapping[str, Any] | None
    # Accepts a float64 model, which is then computed in float32.
    narrow_float64: bool
    # The names of the fusions to apply. By default, all of FUSIONS.
    fusions: Collection[str] | None
    limits: Limits | None


def convert(
    source: Source,
    destination: str | os.PathLike[str],
    precision: str = "fp32",
    *,
    finish: Callable[[Program, brnn_rt.Model], object] | None = None,
    **options: Unpack[Options],
) -> Summary:
    """Writes the whole file or nothing. Before that, `finish` may add to the metadata, or raise to stop it."""
    model, path = read_source(source), Path(destination)
    program = _build(model, precision, options)
    if path.exists() and any(file.exists() and path.samefile(file) for file in model.files):
        raise brnn_rt.InputError(f"{path} is part of the source model; choose another destination")
    content, depth = serialise(program), (options.get("limits") or Limits()).max_graph_depth
    try:
        loaded = brnn_rt.load(content, threads=1, limits=brnn_rt.Limits(max_graph_depth=depth))
    except brnn_rt.ModelError as error:
        raise model.error(f"cannot be converted: {error}") from error
    if finish:
        finish(program, loaded)
        content = serialise(program)
    write_atomically(path, content)
    return summarise(program, path, len(content))


def convert_to_bytes(source: Source, precision: str = "fp32", **options: Unpack[Options]) -> bytes:
    return serialise(build_program(source, precision, **options))


def build_program(source: Source, precision: str = "fp32", **options: Unpack[Options]) -> Program:
    return _build(read_source(source), precision, options)


def _build(source: SourceModel, precision: str, options: Options) -> Program:
    fusions = FUSIONS if (chosen := options.get("fusions")) is None else chosen
    _check_names("option", options, Options.__annotations__)
    _check_names("precision", [precision], PRECISIONS)
    _check_names("fusion", fusions, FUSIONS)
    metadata = options.get("metadata") or {}
    if not isinstance(metadata, Mapping):
        raise brnn_rt.InputError(f"metadata must be a dict, not a {type(metadata).__name__}")
    try:
        program = lower(source, options.get("limits") or Limits(), options.get("narrow_float64", False))
        _optimise(program, fusions)
        plan_time(program, options.get("time_axis"))
        quantise(program, precision)
    except brnn_rt.Error:
        raise
    except MemoryError as error:
        raise brnn_rt.OutOfMemoryError(f"{source.name}: out of memory while converting") from error
    except (*MALFORMED, RecursionError) as error:
        raise source.error(f"cannot be converted, and seems to be malformed: {error!r}") from error
    prune(program)
    program.metadata = {"source": source.properties(), **metadata}
    return program


def _optimise(program: Program, fusions: Collection[str]) -> None:
    simplify(program)
    repair_frozen_lengths(program)
    # A cell's activation must be one node before the cell can be recognised.
    fuse(program, {written_out.PASS.name}.intersection(fusions))
    lift_cells(program)
    simplify(program)
    fuse(program, fusions)
    describe_scans(program)
    mark_float_layers(program)


def _check_names(kind: str, given: Collection[str], known: Collection[str]) -> None:
    for name in given:
        if not isinstance(name, str) or name not in known:
            raise brnn_rt.InputError(f"{name!r} is no {kind} of the converter; choose from {', '.join(known)}")

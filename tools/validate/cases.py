"""The inputs of a validation, each with the reference's outputs."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from brnn_rt import InputError, Model

from ..arrays import Arrays
from ..pipeline.axes import input_axes, output_axes
from ..pipeline.files import as_inputs, find_files, naming, read_inputs
from ..pipeline.samples import Sampler
from .failure import ReferenceFailed
from .references import Reference, SavedReference

# (steps, rows): odd sizes, so that kernels' remainders are run too.
SIZES = ((1, 1), (11, 3), (37, 2), (101, 1))


@dataclass(frozen=True)
class Case:
    name: str
    feeds: Arrays
    want: Arrays


def given_cases(model: Model, reference: Reference, inputs: Any, notes: list[str]) -> Iterator[Case]:
    """`inputs` is a file, a folder, an array, a tuple or dictionary of arrays, or a list of those."""
    items: list[Any] = []
    for item in inputs if isinstance(inputs, list) else [inputs]:
        items += find_files([item], model) if isinstance(item, str | os.PathLike) else [item]
    saved = reference.outputs if isinstance(reference, SavedReference) else None
    if saved is not None and len(saved) != len(items):
        raise InputError(f"{reference.name} holds the outputs for {len(saved)} input(s), but {len(items)} were given")
    for number, item in enumerate(items):
        is_file = isinstance(item, os.PathLike)
        name = str(item) if is_file else f"input {number}"
        feeds = read_inputs(model, item) if is_file else as_inputs(model, item)
        if saved is not None:
            yield Case(name, feeds, saved[number])
        elif any(array.size == 0 for array in feeds.values()):
            notes.append(f"{name} was left out: it is empty, which ends the process in some references")
        else:
            with naming(name):
                # The model's complaint about a wrong input is the clearer one.
                try:
                    want = reference.run(feeds)
                except (ReferenceFailed, ValueError):
                    model.run(feeds)
                    raise
            yield Case(name, feeds, want)


def generated_cases(
    model: Model, reference: Reference, sizes: list[tuple[int, int]], seed: int, notes: list[str]
) -> Iterator[Case]:
    if isinstance(reference, SavedReference):
        if len(reference.inputs) != len(reference.outputs):
            raise InputError(f"{reference.name} holds outputs only; give the inputs that they came from too")
        yield from given_cases(model, reference, list(reference.inputs), notes)
        return
    sampler = Sampler(model)
    failures: dict[str, ReferenceFailed] = {}
    successes = 0
    # An export can be frozen at its example's size, which its declared outputs then show.
    declared = sorted({size for port in model.outputs for size in port.shape or () if isinstance(size, int)})
    fallbacks = [(steps, rows) for steps in declared if 0 < steps <= 4096 for rows in (1, 2)]
    for number, (steps, rows) in enumerate(sizes + fallbacks):
        if number >= len(sizes) and successes:
            break
        feeds = sampler.sample(steps, rows, seed + number)
        name = f"random {describe_shapes(feeds)}"
        try:
            want = reference.run(feeds)
            # One step has no variance to normalise by, and references turn the NaN that follows into numbers.
            if steps == 1 and max(sizes)[0] > 1 and _gives_nan(model, feeds):
                notes.append(f"{name} was left out: the model gives NaN for a single step")
                continue
            yield Case(name, feeds, want)
            successes += 1
        except ReferenceFailed as failure:
            if number < len(sizes):
                failures[name] = failure
    if failures:
        first = next(iter(failures.values()))
        if not successes:
            raise first
        notes.append(f"left out, since the reference does not run them: {'; '.join(failures)} ({first})")


def _gives_nan(model: Model, feeds: Arrays) -> bool:
    return any(np.isnan(array).any() for array in model.run(feeds).values())


def describe_shapes(feeds: Mapping[str, Any]) -> str:
    largest = max(feeds.values(), key=np.size, default=np.zeros(()))
    return "x".join(map(str, largest.shape)) or "scalar"


def allow_for_empty_rows(model: Model, case: Case, got: Arrays) -> Arrays:
    """The reference's outputs, but with ours in rows of length 0, whose final state ONNX leaves open."""
    want = dict(case.want)
    for lengths in (case.feeds[name] for name, axes in input_axes(model).items() if axes.role == "lengths"):
        for name, axes in output_axes(model).items():
            if name in want and axes.time is None and axes.batch is not None and want[name].shape == got[name].shape:
                empty = (lengths == 0).reshape([-1 if axis == axes.batch else 1 for axis in range(got[name].ndim)])
                want[name] = np.where(empty, got[name], want[name])
    return want

"""What is timed: a model with its inputs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import onnx

import brnn_rt
from brnn_rt import InputError

from ..arrays import Arrays
from ..convert.conversion import convert_to_bytes
from ..pipeline import generate_inputs, read_inputs
from .stacks import Stack


@dataclass(frozen=True)
class Case:
    name: str
    # The .brnn file.
    content: bytes
    feeds: Arrays
    # What the peers run: nothing, if only a .brnn file was given.
    onnx_file: Path | None
    stack: Stack | None = None


@dataclass(frozen=True)
class Inputs:
    """A file, or else the size of random inputs."""

    file: Path | None
    steps: int
    batch: int


def resolve(targets: Sequence[str]) -> list[tuple[str, Stack | Path]]:
    """Each target as stacks and model files, with their names. A folder stands for the models in it."""
    found: list[tuple[str, Stack | Path]] = []
    for target in targets:
        path = Path(target)
        if not path.is_file() and (stack := Stack.parse(target)):
            found.append((target, stack))
            continue
        files = sorted(path.rglob("*.onnx")) if path.is_dir() else [path]
        if not files:
            raise InputError(f"{path}: the folder has no .onnx file")
        if not path.exists():
            raise InputError(f"{path}: no such file, folder or case of the suite")
        found += [(file.resolve().parent.name if file.stem == "model" else file.stem, file) for file in files]
    names = [name for name, _ in found]
    return [
        (str(source) if names.count(name) > 1 and isinstance(source, Path) else name, source)
        for name, source in dict.fromkeys(found)
    ]


def build_cases(
    sources: Sequence[tuple[str, Stack | Path]], inputs: Inputs, reference: Path | None, scratch: Path
) -> Iterator[Case]:
    """One at a time, so that only one is in memory."""
    for name, source in sources:
        yield (
            stack_case(name, source, scratch)
            if isinstance(source, Stack)
            else _file_case(name, source, inputs, reference)
        )


def stack_case(name: str, stack: Stack, scratch: Path) -> Case:
    onnx_file = scratch / "stack.onnx"
    onnx.save(stack.to_onnx(), onnx_file)
    return Case(name, convert_to_bytes(onnx_file), {"x": stack.input()}, onnx_file, stack)


def _file_case(name: str, path: Path, inputs: Inputs, reference: Path | None) -> Case:
    model = brnn_rt.load(path, threads=1)
    beside = path.with_name("data.npz")
    if file := inputs.file or (beside if path.stem == "model" and beside.is_file() else None):
        feeds = read_inputs(model, file)
    else:
        feeds = generate_inputs(model, inputs.steps, inputs.batch)
    # The runtime's own refusal names the cause, and no timed call then has to convert an input.
    model.run(feeds)
    feeds = {port.name: feeds[port.name].astype(port.dtype, order="C") for port in model.inputs}
    onnx_file = reference or (path if path.suffix.lower() == ".onnx" else None)
    return Case(name, model.to_bytes(), feeds, onnx_file)

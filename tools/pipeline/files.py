"""From users' files to a model's inputs."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from brnn_rt import InputError, Model
from brnn_rt._extras import import_tools

from ..arrays import Array, Arrays
from .axes import input_axes, main_input
from .samples import Sampler

PathLike = str | os.PathLike[str]
_SUFFIXES = {
    "arrays": "npy npz",
    "image": "png jpg jpeg jpe jfif tif tiff bmp gif webp avif jp2 pbm pgm ppm pnm",
    "audio": "wav wave w64 rf64 flac ogg oga opus mp3 aif aiff aifc au caf nist sph",
}
_NEEDS = {"image": ("a picture", "--image-height, --mean and --std"), "audio": ("a recording", "--sample-rate")}
_KINDS = {suffix: kind for kind, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}


def find_files(paths: Iterable[PathLike], model: Model | None = None) -> list[Path]:
    """Files as they are, and from a folder the pictures or recordings that the model takes, or else its arrays."""
    files = []
    for path in map(Path, paths):
        if not path.is_dir():
            files.append(path)
            continue
        visible = (file for file in path.rglob("*") if not _is_hidden(file.relative_to(path)) and file.is_file())
        kinds = {file: kind for file in sorted(visible) if (kind := _kind(file))}
        if not kinds:
            raise InputError(f"{path}: the folder has no arrays (.npy, .npz), pictures or recordings")
        # Arrays beside pictures or recordings are more likely results than inputs.
        prepared = [file for file, kind in kinds.items() if model and kind in model.metadata]
        files += prepared or [file for file, kind in kinds.items() if kind == "arrays"] or list(kinds)
    return files


def read_inputs(model: Model, path: PathLike) -> Arrays:
    """The model's inputs from one file. States that the file lacks are zeros, and lengths are full."""
    path = Path(path)
    with naming(path):
        kind = _kind(path)
        if kind == "arrays":
            arrays = read_arrays(path)
            return as_inputs(model, split_sets(arrays, "in").get(0, arrays))
        if not path.exists():
            raise InputError("no such file")
        if kind is None:
            raise InputError(f"expected arrays, a picture or a recording, with one of the endings {' '.join(_KINDS)}")
        # Pillow and soundfile are slow to import, and are not there without the extra.
        reader = import_tools(f"pipeline.{kind}", f"reading {_NEEDS[kind][0]}")
        return as_inputs(model, reader.read(path, settings_for(model, kind)))


def settings_for(model: Model, kind: str) -> dict[str, Any]:
    if kind not in model.metadata:
        what, options = _NEEDS[kind]
        raise InputError(f"the model does not say how to prepare {what}; convert it with {options}")
    return model.metadata[kind]  # type: ignore[no-any-return]


def as_inputs(model: Model, given: Array | Sequence[Array] | Mapping[str, Array]) -> Arrays:
    """All of the model's inputs, from one array, a tuple in the model's order or a dictionary."""
    names = [port.name for port in model.inputs]
    if isinstance(given, Mapping):
        if all(key.startswith("arr_") and key not in names for key in given):
            return as_inputs(model, tuple(given.values()))
        feeds = {name: np.asarray(given[name]) for name in names if name in given}
        # An archive may hold outputs too. Any other stranger could be a misspelt state, which must not become zeros.
        strangers = set(given) - set(names) - {port.name for port in model.outputs}
        if len(given) == 1 and strangers:
            return as_inputs(model, tuple(given.values()))
        if strangers and len(feeds) < len(names):
            raise InputError(f"got {_listed(sorted(strangers))}, but the model's inputs are {_listed(names)}")
    elif isinstance(given, tuple) and len(given) != 1:
        if len(given) > len(names):
            raise InputError(f"got {len(given)} arrays, but the model's inputs are {_listed(names)}")
        feeds = dict(zip(names, map(np.asarray, given), strict=False))
    else:
        feeds = {main_input(model): np.asarray(given[0] if isinstance(given, tuple) else given)}
    return _complete(model, _add_batch_axes(model, feeds))


def read_arrays(path: Path) -> Arrays:
    """An archive's arrays, or one array under NumPy's name for a first unnamed one. Nothing is unpickled."""
    with path.open("rb") as file:
        if not file.peek(6).startswith((np.lib.format.MAGIC_PREFIX, b"PK")):
            raise InputError("not a NumPy file")
        with decoding("the arrays"):
            content = np.load(file, allow_pickle=False)
            arrays = {"arr_0": content} if isinstance(content, np.ndarray) else content
            return {name: np.asarray(arrays[name]) for name in arrays}


def split_sets(arrays: Arrays, prefix: str) -> dict[int, Arrays]:
    """The numbered sets in an archive whose keys are like `in0/NAME`."""
    sets: dict[int, Arrays] = {}
    for key, array in arrays.items():
        group, _, name = key.partition("/")
        if name and group.startswith(prefix) and group[len(prefix) :].isdecimal():
            sets.setdefault(int(group[len(prefix) :]), {})[name] = array
    return sets


def read_lines(path: Path) -> list[str]:
    """Only line ends divide: a line may be one space, or any other separator that Unicode has."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"not UTF-8 text (byte {error.start}); save it as UTF-8") from error
    if "\0" in text:
        raise InputError("not UTF-8 text (it has null bytes); save it as UTF-8")
    return text.removesuffix("\n").split("\n")


def check_destination(path: Path, sources: Iterable[Any]) -> None:
    """Refuses, before the work is done, a file that cannot be written or that the work reads."""
    with naming(path):
        if path.is_dir() or not path.parent.is_dir():
            raise InputError("it is a folder; expected a file's name" if path.is_dir() else "its folder does not exist")
        files = (source for source in sources if isinstance(source, str | os.PathLike) and Path(source).exists())
        if path.exists() and any(map(path.samefile, files)):
            raise InputError("it is one of the inputs, and would be overwritten")


@contextmanager
def naming(path: object) -> Iterator[None]:
    """Makes any complaint about a file begin with the file's name."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from error


@contextmanager
def decoding(what: str) -> Iterator[None]:
    """On a damaged file, a library's parser may raise anything."""
    try:
        yield
    except Exception as error:
        raise InputError(f"cannot read {what}: {error}") from error


def _kind(path: Path) -> str | None:
    return _KINDS.get(path.suffix[1:].lower())


def _is_hidden(path: Path) -> bool:
    return any(part.startswith(".") for part in path.parts)


def _add_batch_axes(model: Model, feeds: Arrays) -> Arrays:
    axes = input_axes(model)
    for port in model.inputs:
        if port.name in feeds and port.shape and feeds[port.name].ndim == len(port.shape) - 1:
            batch = axes[port.name].batch
            if batch is None and 1 in port.shape:
                batch = list(port.shape).index(1)
            if batch is not None:
                feeds[port.name] = np.expand_dims(feeds[port.name], batch)
    return feeds


def _complete(model: Model, feeds: Arrays) -> Arrays:
    axes = input_axes(model)
    missing = [name for name in axes if name not in feeds]
    if not missing:
        return feeds
    if needed := [name for name in missing if axes[name].role not in ("state", "lengths")]:
        raise InputError(f"the model also needs {_listed(needed)}; give an .npz file with an array for each input")
    main = main_input(model)
    sizes = dict(enumerate(feeds[main].shape))
    samples, batch = (1 if axis is None else sizes.get(axis, 1) for axis in (axes[main].time, axes[main].batch))
    return Sampler(model).blank(samples, batch) | feeds


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(repr, names))

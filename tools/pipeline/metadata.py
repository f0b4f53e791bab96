"""Labels and preprocessing, checked against a model and put in the form that its file stores."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from brnn_rt import InputError, Model

from ..arrays import Array
from .axes import as_frames, input_axes, main_input, output_axes
from .files import PathLike, naming, read_arrays, read_lines
from .samples import Sampler

RESERVED_KEYS = ("labels", "blank", "crf", "scores", "image", "audio")
_CRF_NAMES = {
    "transitions": "transitions", "start": "start", "start_transitions": "start", "end": "end", "end_transitions": "end"
}  # fmt: skip


@dataclass(frozen=True)
class Recipe:
    """How files become a model's input, and its output an answer. docs/cli.md explains each field."""

    labels: PathLike | Sequence[str] | None = None
    blank: str | None = None
    crf: PathLike | Mapping[str, Array] | None = None
    image_height: int | None = None
    image_layout: str | None = None
    mean: float | Sequence[float] | None = None
    std: float | Sequence[float] | None = None
    bgr: bool = False
    sample_rate: int | None = None
    hop: int | None = None


def describe(model: Model, recipe: Recipe) -> dict[str, Any]:
    """The metadata that stands for the recipe."""
    metadata: dict[str, Any] = {}
    if recipe.bgr or any(
        value is not None for value in (recipe.image_height, recipe.image_layout, recipe.mean, recipe.std)
    ):
        metadata["image"] = _image(model, recipe)
    if recipe.sample_rate is not None or recipe.hop is not None:
        metadata["audio"] = _audio(model, recipe)
    if len(metadata) > 1:
        raise InputError("a model takes pictures or recordings, but options were given for both")
    if recipe.blank is not None and (recipe.labels is None or recipe.crf is not None):
        raise InputError("--blank is for CTC models: it needs --labels, and does not go with --crf")
    if recipe.blank not in (None, "first", "last"):
        raise InputError(f"the blank is 'first' or 'last', not {recipe.blank!r}")
    if recipe.crf is not None:
        metadata["crf"] = _crf(recipe.crf)
    if metadata.keys() & {"image", "crf"} or recipe.labels is not None:
        outputs = _try_run(model, metadata)
        if "crf" in metadata or recipe.labels is not None:
            metadata |= _labels(model, outputs, recipe, metadata.get("crf"))
    return metadata


def _try_run(model: Model, metadata: dict[str, Any]) -> dict[str, Array]:
    feeds = Sampler(model, metadata).sample(steps=24, batch=1)
    try:
        return model.run(feeds)
    except InputError as error:
        height = f" on a picture of height {metadata['image']['height']}" if "image" in metadata else ""
        raise InputError(f"the model does not run{height}: {error}") from error


def _main_shape(model: Model, kind: str, ranks: range) -> tuple[list[int | None], int | None, int | None]:
    """The main input's fixed sizes, and its time and batch axes."""
    name = main_input(model)
    port = next(port for port in model.inputs if port.name == name)
    if np.dtype(port.dtype).kind != "f" or port.shape is None or len(port.shape) not in ranks:
        raise InputError(f"input {name!r} is {port.dtype} {port.shape}, which cannot hold {kind}")
    axes = input_axes(model)[name]
    return [size if isinstance(size, int) else None for size in port.shape], axes.time, axes.batch


def _image(model: Model, recipe: Recipe) -> dict[str, Any]:
    sizes, time, batch = _main_shape(model, "a picture", range(2, 5))
    layout = recipe.image_layout or _guess_layout(sizes, time, batch, recipe.image_height)
    found = {letter: axis for axis, letter in enumerate(layout)}
    if not len(found) == len(layout) == len(sizes) or not set("hw") <= set(layout) <= set("bchw"):
        raise InputError(f"the image layout is {layout!r}; expected h, w and any of b and c, for {len(sizes)} axes")

    height = sizes[found["h"]] if recipe.image_height is None else recipe.image_height
    if height is None:
        raise InputError("the model does not declare its pictures' height; give --image-height")
    if height < 1 or sizes[found["h"]] not in (None, height):
        raise InputError(f"the image height is {height}, but the model takes {sizes[found['h']] or 'at least 1'}")
    channels = (
        (sizes[found["c"]] or Sampler(model, {}).sample(1)[main_input(model)].shape[found["c"]]) if "c" in found else 1
    )
    if channels not in (1, 3):
        raise InputError(f"the model takes {channels} channels, but a picture has 1 or 3")
    std = _per_channel("std", 1.0 if recipe.std is None else recipe.std, channels)
    if 0 in std:
        raise InputError("std must not be 0")
    return {
        "axes": layout,
        "height": height,
        "width": sizes[found["w"]],
        "channels": channels,
        "bgr": recipe.bgr,
        "mean": _per_channel("mean", recipe.mean or 0.0, channels),
        "std": std,
    }


def _guess_layout(sizes: list[int | None], time: int | None, batch: int | None, height: int | None) -> str:
    letters = {}
    free = [axis for axis in range(len(sizes)) if axis != time]
    if len(sizes) > 2:
        letters["b"] = batch if batch in free else next((axis for axis in free if sizes[axis] == 1), free[0])
        free.remove(letters["b"])
    if len(sizes) == 4:
        letters["c"] = next((axis for axis in free if sizes[axis] in (1, 3)), free[0])
    rows, columns = (axis for axis in range(len(sizes)) if axis not in letters.values())
    # A line is read along its width. A square of fixed size is more likely read row by row, as it is stored.
    is_square = sizes[rows] is not None and sizes[rows] == sizes[columns]
    is_turned = sizes[columns] == height != sizes[rows] if time is None else time == rows and not is_square
    letters["h"], letters["w"] = (columns, rows) if is_turned else (rows, columns)
    return "".join(sorted(letters, key=lambda letter: letters[letter] or 0))


def _per_channel(name: str, given: float | Sequence[float], channels: int) -> list[float]:
    values = [float(value) for value in np.ravel(given)]
    if len(values) not in (1, channels):
        raise InputError(f"{name} has {len(values)} values, but the model's pictures have {channels} channel(s)")
    if not all(math.isfinite(value) and abs(value) <= 2 for value in values):
        raise InputError(f"{name} is {values}, but applies to pixels scaled to 0-1; divide it by 255")
    return values


def _audio(model: Model, recipe: Recipe) -> dict[str, Any]:
    if recipe.sample_rate is None or recipe.sample_rate < 1:
        raise InputError(f"--sample-rate must be a positive number of samples a second, not {recipe.sample_rate}")
    sizes, time, batch = _main_shape(model, "a recording", range(1, 4))
    if time is None:
        time = max(range(len(sizes)), key=lambda axis: (sizes[axis] or 0, axis))
    frame = next((axis for axis, size in enumerate(sizes) if axis not in (time, batch) and (size or 1) > 1), None)
    units = iter("bc")
    axes = "".join("t" if axis == time else "f" if axis == frame else next(units) for axis in range(len(sizes)))
    settings: dict[str, Any] = {"sample_rate": recipe.sample_rate, "axes": axes}
    if frame is None:
        if recipe.hop is not None:
            raise InputError("--hop is for a model that takes frames of samples; this one takes the samples themselves")
        return settings
    if recipe.hop is None or not 0 < recipe.hop <= (sizes[frame] or 0):
        raise InputError(
            f"the model takes frames of {sizes[frame]} values. If those are raw samples, say how many are new in each "
            f"frame with --hop (1 to {sizes[frame]}); if they are features, compute them and give .npy files"
        )
    return settings | {"frame": sizes[frame], "hop": recipe.hop}


def _crf(source: PathLike | Mapping[str, Array]) -> dict[str, Any]:
    with naming("the CRF" if isinstance(source, Mapping) else source):
        arrays = source if isinstance(source, Mapping) else read_arrays(Path(source))
        # A PyTorch state dictionary puts the module's name first.
        named = {(_CRF_NAMES | {"arr_0": "transitions"}).get(key.split(".")[-1]): arrays[key] for key in arrays}
        if None in named or "transitions" not in named or len(named) < len(arrays):
            raise InputError(f"got {list(arrays)}; expected transitions and, if any, start_ and end_transitions")
        scores = {str(name): np.asarray(array) for name, array in named.items()}
        tags = len(np.atleast_1d(scores["transitions"]))
        for name, array in scores.items():
            expected = (tags, tags) if name == "transitions" else (tags,)
            if array.shape != expected or array.dtype.kind not in "fiu" or np.isnan(array).any():
                raise InputError(f"{name} is {array.dtype} {array.shape}; expected numbers of shape {expected}, no NaN")
        # JSON has no infinity, which marks a forbidden transition.
        return {name: np.clip(array.astype(float), -1e30, 1e30).tolist() for name, array in scores.items()}


def _labels(model: Model, outputs: dict[str, Array], recipe: Recipe, crf: dict[str, Any] | None) -> dict[str, Any]:
    tags = len(crf["transitions"]) if crf else 0
    labels = [str(tag) for tag in range(tags)] if recipe.labels is None else _read_labels(recipe.labels)
    if crf and len(labels) != tags:
        raise InputError(f"there are {len(labels)} labels, but the CRF has {tags} tags")
    axes = output_axes(model)
    frames = {name: as_frames(array, axes[name]) for name, array in outputs.items() if array.dtype.kind == "f"}
    for name, scores in frames.items():
        classes = scores.shape[2]
        # A blank needs frames to lie between.
        most_added = 2 if not crf and scores.shape[1] > 1 else 0
        is_binary = classes == 1 and len(labels) == 2 and not crf and not recipe.blank
        if 0 <= classes - len(labels) <= most_added or is_binary:
            source = {"output": name, "kind": "probabilities" if _are_probabilities(model, scores) else "logits"}
            return {"scores": source, **_with_blank(labels, classes, recipe.blank)}
    counts = " and ".join(f"output {name!r} has {scores.shape[2]} classes" for name, scores in frames.items())
    what = "the CRF has {} tags" if crf else "there are {} labels"
    raise InputError(
        f"{what.format(len(labels))}, but {counts or 'no output holds scores'}. Expected as many classes as labels or, "
        "for CTC, one more (the blank) or two more (the blank and a space)"
    )


def _read_labels(source: PathLike | Sequence[str]) -> list[str]:
    if not isinstance(source, str | os.PathLike):
        return [str(label) for label in source]
    with naming(source):
        lines = read_lines(Path(source))
        # An empty line at either end is an editor's, or holds the blank's place. Elsewhere it would shift the labels.
        numbers = [number for number, line in enumerate(lines) if line]
        if not numbers:
            raise InputError("the file has no labels; expected one a line")
        labels = lines[numbers[0] : numbers[-1] + 1]
        # Nobody can see spaces after a label, so nobody means them.
        labels = [label if len(label) == 1 else label.rstrip(" \t") for label in labels]
        if "" in labels:
            number = numbers[0] + labels.index("") + 1
            raise InputError(f"line {number} is empty or has only spaces; for a space, write exactly one")
        return labels


def _with_blank(labels: list[str], classes: int, place: str | None) -> dict[str, Any]:
    added = classes - len(labels)
    if added <= 0 and place is None:
        return {"labels": labels}
    if added > 0:
        labels = labels + [" "] * (added - 1)
        labels = [*labels, ""] if place == "last" else ["", *labels]
    return {"labels": labels, "blank": classes - 1 if place == "last" else 0}


def _are_probabilities(model: Model, scores: Array) -> bool:
    """Logits can lie in [0, 1] by chance, so the graph must also have something that would put them there."""
    squashes = any(
        node["op"] == "softmax" or "sigmoid" in str(node["attrs"].get("fn", node["attrs"].get("activation")))
        for node in model.program["graph"]["nodes"]
    )
    return squashes and bool(((scores >= 0) & (scores <= 1)).all())

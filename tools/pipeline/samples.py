"""Makes up inputs that a model accepts.

The converter records one set of shapes at which the model runs. What else it takes, such as the range of its token
ids, is found by asking it, since the core refuses whatever is out of range.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from functools import cached_property
from typing import Any

import numpy as np

from brnn_rt import InputError, Model

from ..arrays import Array, Arrays
from .axes import frame_count, input_axes, main_input

# Integers that are accepted up to here index no table.
_LARGEST_TABLE = 1 << 24
_STEPS_IN_A_PROBE = 16


def generate_inputs(model: Model, steps: int = 50, batch: int = 1, seed: int = 0) -> Arrays:
    """Random inputs for about so many recurrent steps and rows, as far as the model leaves those free."""
    return Sampler(model).sample(steps, batch, seed)


class Sampler:
    def __init__(self, model: Model, metadata: dict[str, Any] | None = None) -> None:
        self._model = model
        self._metadata = model.metadata if metadata is None else metadata
        self._time = model.program["time"]
        self._axes = input_axes(model)
        self._ports = {port.name: port for port in model.inputs}

    def sample(self, steps: int, batch: int = 1, seed: int = 0, *, sort_rows: bool = True) -> Arrays:
        """With `sort_rows`, the longest row comes first, as PyTorch's packed sequences expect by default."""
        rng = np.random.default_rng(seed)
        samples = self._samples_for(steps)
        # A stack of convolutions has a least length, and some models take only certain ones.
        if not self._accepts(self.blank(samples, 1)):
            samples = self._probe_samples * max(1, round(samples / self._probe_samples))
            if not self._accepts(self.blank(samples, 1)):
                samples = self._probe_samples
        feeds = self.blank(samples, batch)
        for name, blank in feeds.items():
            feeds[name] = self._random(name, blank, rng, sort_rows).astype(blank.dtype)
        return feeds

    def blank(self, samples: int, batch: int) -> Arrays:
        """The plainest inputs of this size: zeros, full lengths and open masks."""
        feeds = {name: self._plain(name, shape) for name, shape in self._shapes(samples, batch).items()}
        for name in self._lengths_inputs:
            feeds[name][...] = frame_count(self._time["steps"], samples) if self._lengths_count_steps else samples
        return feeds

    @cached_property
    def _probe_shapes(self) -> dict[str, list[int]]:
        if "probe_shapes" not in self._time:
            raise InputError("no input shapes were found at which this model runs; give it inputs of your own")
        shapes = {name: list(shape) for name, shape in zip(self._ports, self._time["probe_shapes"], strict=True)}
        if image := self._metadata.get("image"):
            for letter, size in (("h", image["height"]), ("c", image["channels"])):
                if letter in image["axes"]:
                    shapes[main_input(self._model)][image["axes"].index(letter)] = size
        return shapes

    @cached_property
    def _probe_samples(self) -> int:
        name = main_input(self._model)
        axis = self._axes[name].time
        return 1 if axis is None else self._probe_shapes[name][axis]

    @cached_property
    def _lengths_inputs(self) -> list[str]:
        return [name for name, axes in self._axes.items() if axes.role == "lengths"]

    @cached_property
    def _lengths_count_steps(self) -> bool:
        """Behind a strided front end, a lengths input counts either its samples or its steps."""
        if self._time.get("stride", 1) == 1:
            return False
        feeds = {name: self._plain(name, shape) for name, shape in self._probe_shapes.items()}
        for name in self._lengths_inputs:
            feeds[name][...] = self._probe_samples
        return not self._accepts(feeds)

    def _samples_for(self, steps: int) -> int:
        if grid := self._time.get("steps"):
            enough = range(1, (steps + abs(grid["extra"]) + 1) * grid["divisor"] + abs(grid["offset"]))
            least = enough[bisect_left(enough, steps, key=lambda samples: frame_count(grid, samples))]
            multiple: int = self._time["length_multiple"]
            return -(-least // multiple) * multiple
        return max(steps, self._probe_samples * steps // _STEPS_IN_A_PROBE)

    def _shapes(self, samples: int, batch: int) -> dict[str, list[int]]:
        shapes = {name: list(shape) for name, shape in self._probe_shapes.items()}
        named: dict[str, int] = {}
        for name, axes in self._axes.items():
            declared = self._ports[name].shape
            for axis, size in ((axes.time, samples), (axes.batch, batch)):
                if axis is not None and not isinstance(symbol := declared and declared[axis], int):
                    shapes[name][axis] = size
                    if isinstance(symbol, str) and symbol.isidentifier():
                        named[symbol] = size
        for name, shape in shapes.items():
            for axis, symbol in enumerate(self._ports[name].shape or ()):
                shape[axis] = named.get(str(symbol), shape[axis])
        return shapes

    def _plain(self, name: str, shape: list[int]) -> Array:
        dtype = np.dtype(self._ports[name].dtype)
        if dtype.kind in "iu" and re.fullmatch(r"sr|(sampl(e|ing)_?)?rate", name.lower()):
            return np.full(shape, self._metadata.get("audio", {}).get("sample_rate", 16000), dtype)
        is_setting = dtype.kind in "iu" and self._axes[name].time is None and np.prod(shape) == 1
        return np.full(shape, self._is_mask(name) or is_setting, dtype)

    def _is_mask(self, name: str) -> bool:
        return np.dtype(self._ports[name].dtype).kind == "b" or "mask" in name.lower()

    def _random(self, name: str, blank: Array, rng: np.random.Generator, sort_rows: bool) -> Array:
        role = self._axes[name].role
        if role == "lengths":
            # The longest row fills the array, as it does in any padded batch.
            full = int(blank.max(initial=1))
            lengths = np.sort(rng.integers((full + 1) // 2, full + 1, blank.size))[::-1]
            lengths[:1] = full
            return (lengths if sort_rows else rng.permutation(lengths)).reshape(blank.shape)
        if self._is_mask(name) or (blank.dtype.kind != "f" and blank.any()):
            return blank
        if blank.dtype.kind != "f":
            return np.asarray(rng.integers(0, self._id_counts[name], blank.shape))
        noise = np.clip(rng.normal(0, 0.5 if role != "state" else 0.1, blank.shape), -1, 1)
        return np.asarray(np.abs(noise) + 0.01 if self._needs_positive_input else noise)

    @cached_property
    def _id_counts(self) -> dict[str, int]:
        probe = self.blank(self._probe_samples, 1)
        return {name: self._id_count(probe, name) for name, array in probe.items() if array.dtype.kind in "iu"}

    def _id_count(self, probe: Arrays, name: str) -> int:
        if probe[name].any():
            return 2

        def refuses(value: int) -> bool:
            return not self._accepts({**probe, name: np.full_like(probe[name], value)})

        ceiling = min(_LARGEST_TABLE, np.iinfo(probe[name].dtype).max)
        if not refuses(ceiling):
            return 256 if probe[name].dtype == np.uint8 else 8
        return max(1, bisect_left(range(ceiling), True, key=refuses))

    @cached_property
    def _needs_positive_input(self) -> bool:
        """True of a model that takes the logarithm or root of its input, such as a spectrum."""
        probe = self.blank(self._probe_samples, 1)
        negative = {name: array - 0.5 if array.dtype.kind == "f" else array for name, array in probe.items()}
        return any(np.isnan(output).any() for output in self._model.run(negative).values())

    def _accepts(self, feeds: Arrays) -> bool:
        try:
            self._model.run(feeds)
        except InputError:
            return False
        return True

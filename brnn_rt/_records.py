"""Facts about a model. No annotation here is text, which NamedTuple would compile, at a millisecond of start-up."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ._errors import InputError


class Port(NamedTuple):
    """An input or output as the model declares it. An axis is a size, a name or None."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str | None, ...] | None


class Limits(NamedTuple):
    """What a model may ask of the machine. None is the default that docs/reliability.md states."""

    max_tensor_bytes: int | None = None
    max_loop_trips: int | None = None
    max_graph_depth: int | None = None


class NodeCost(NamedTuple):
    name: str
    op: str
    seconds: float
    multiply_adds: float


class Axes(NamedTuple):
    """Where an input or output has its rows and its time. The core has verified these facts of the file."""

    name: str
    batch: int | None
    time: int | None
    holds_lengths: bool
    grid: Mapping[str, int]

    def check(self, array: np.ndarray[Any, Any]) -> None:
        if max(self.batch or 0, self.time or 0) >= array.ndim and (self.batch, self.time) != (None, None):
            raise InputError(f"'{self.name}' has shape {list(array.shape)}, which lacks its axis of rows or time")

    def frames(self, samples: int) -> int:
        grid = self.grid
        return grid["factor"] * ((samples + grid["offset"]) // grid["divisor"]) + grid["extra"]

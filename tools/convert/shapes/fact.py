"""What is known of a value before the model runs."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from ..program import Array
from .sizes import Dim, Shape

# Enough for any shape, list of axes or list of pads.
MAX_VALUES = 64

Values = tuple[Dim | None, ...]

_CORE_DTYPES = {"b": "bool", "i": "int64", "u": "int64"}


@dataclass(frozen=True)
class Fact:
    dtype: str
    shape: Shape | None = None
    # The elements of a short int64 or bool vector or scalar. None stands for an unknown one.
    values: Values | None = None

    @property
    def rank(self) -> int | None:
        return None if self.shape is None else len(self.shape)

    @property
    def integers(self) -> list[int] | None:
        """The elements, if all are known."""
        known = [value for value in self.values or () if isinstance(value, int)]
        return known if self.values is not None and len(known) == len(self.values) else None

    @property
    def elements(self) -> Values | None:
        """Like `values`, but there whenever their number is known."""
        if self.values is not None or self.shape is None or len(self.shape) > 1:
            return self.values
        count = self.shape[0] if self.shape else 1
        return (None,) * count if isinstance(count, int) and count <= MAX_VALUES else None


class UnknownError(ValueError):
    """A rule needs something that is not known."""


def core_dtype(dtype: DTypeLike) -> str:
    """The type in which the core computes values of this one."""
    return _CORE_DTYPES.get(np.dtype(dtype).kind, "float32")


def constant_fact(array: Array) -> Fact:
    dtype = core_dtype(array.dtype)
    tracked = dtype != "float32" and array.ndim <= 1 and array.size <= MAX_VALUES
    return Fact(dtype, array.shape, tuple(map(int, array.reshape(-1).tolist())) if tracked else None)


def shape_of(fact: Fact | None) -> Shape:
    if fact is None or fact.shape is None:
        raise UnknownError
    return fact.shape


def elements_of(fact: Fact | None) -> Values:
    if fact is None or fact.elements is None:
        raise UnknownError
    return fact.elements


def integers_of(fact: Fact | None) -> list[int]:
    if fact is None or fact.integers is None:
        raise UnknownError
    return fact.integers


def axis_in(axis: int, rank: int) -> int:
    """The axis, counted from the front."""
    if not -rank <= axis < rank:
        raise ValueError(f"axis {axis} is outside a tensor of rank {rank}")
    return axis % rank

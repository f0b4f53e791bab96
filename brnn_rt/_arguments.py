"""Checks of the arguments that streams, ragged rows and decoders share."""

from __future__ import annotations

import numbers
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from ._arrays import to_core
from ._errors import InputError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

# Longer than any sequence, and safe to hand to the core.
_HUGE = 1 << 62


def whole_number(name: str, value: object, least: int, most: int | None = None) -> int:
    is_whole = type(value) is int or (isinstance(value, numbers.Integral) and not isinstance(value, bool))
    number = int(value) if is_whole else least - 1  # type: ignore[call-overload]
    if number < least or (most is not None and number > most):
        expected = f"of at least {least}" if most is None else f"from {least} to {most}"
        raise InputError(f"{name} is {value!r}, expected a whole number {expected}")
    return min(number, _HUGE)


def as_list(name: str, values: Iterable[Any]) -> list[Any]:
    if not isinstance(values, Iterable) or isinstance(values, dict | str) or getattr(values, "ndim", 1) == 0:
        raise InputError(f"expected a list of {name}, got {type(values).__name__}")
    return list(values)


def as_arguments(item: Any) -> tuple[Any, ...]:
    """Several inputs come as a tuple, or as a list of arrays. A list of numbers is one input."""
    if isinstance(item, tuple) or (isinstance(item, list) and item and all(isinstance(x, np.ndarray) for x in item)):
        return tuple(item)
    return (item,)


def row_lengths(lengths: ArrayLike, rows: int, steps: int) -> list[int]:
    array = to_core(lengths, "lengths", "int64", "int64")
    if array.ndim > 1 or array.size != rows:
        raise InputError(f"lengths: expected one for each of {rows} rows, got shape {list(array.shape)}")
    values: list[int] = array.reshape(-1).tolist()
    for row, length in enumerate(values):
        if not 0 <= length <= steps:
            raise InputError(f"lengths: row {row} has length {length}, expected 0 to {steps} steps")
    return values

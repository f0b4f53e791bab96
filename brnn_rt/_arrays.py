"""Takes arrays as users have them: any strides and byte order, any float type, any integer type whose values fit."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ._errors import InputError, OutOfMemoryError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray


def to_core(value: ArrayLike, name: str, declared: str, core: str) -> NDArray[Any]:
    """A contiguous array of the core's type, for an input that the model declares with the type `declared`."""
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"input '{name}': expected an array of {declared}, got {type(value).__name__}: {error}"
        ) from None
    # Python's numbers have no type of their own to be wrong: [1, 2] may be floats, and [] integers.
    is_untyped = isinstance(value, list | tuple | int) and (core == "float32" or array.size == 0)
    if not (
        array.dtype.kind in {"float32": "f", "int64": "iu", "bool": "biu"}[core]
        or (is_untyped and array.dtype.kind in "fiu")
    ):
        got = type(value).__name__ if array.dtype.kind == "O" and array.ndim == 0 else array.dtype
        raise InputError(f"input '{name}': expected {declared}, got {got}")
    if (
        core != "float32"
        and array.size
        and not np.can_cast(array.dtype, "uint32" if declared == "uint64" else declared)
    ):
        _check_range(array, name, declared)
    try:
        with np.errstate(over="ignore"):
            return np.require(array, core, ("C", "A", "E"))
    except MemoryError as error:
        raise OutOfMemoryError(f"input '{name}': {error}") from None


def _check_range(array: NDArray[Any], name: str, declared: str) -> None:
    least, most = (0, 1) if declared == "bool" else (np.iinfo(declared).min, min(np.iinfo(declared).max, 2**63 - 1))
    for index in (array.argmin(), array.argmax()):
        value = int(array.flat[index])
        if not least <= value <= most:
            position = [int(axis) for axis in np.unravel_index(index, array.shape)]
            raise InputError(
                f"input '{name}': {value} at {position} does not fit {declared}, expected {least} to {most}"
            )

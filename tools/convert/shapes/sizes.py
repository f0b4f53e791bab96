"""Sizes that are known only when the model runs, and arithmetic on them."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce


@dataclass(frozen=True)
class Size:
    """factor * product(symbols) + offset. No symbol is negative. Two that compare equal are always equal."""

    symbols: tuple[str, ...]
    factor: int = 1
    offset: int = 0


Dim = int | Size
Shape = tuple[Dim, ...]


def symbol(*key: object) -> Size:
    """A size of which we know only that the same key gives the same size."""
    return Size((hashlib.blake2b(repr(key).encode(), digest_size=8).hexdigest(),))


def never_negative(dim: Dim) -> bool:
    return dim >= 0 if isinstance(dim, int) else dim.factor > 0 and dim.offset >= 0


def _terms(dim: Dim) -> tuple[tuple[str, ...], int]:
    """The symbols and the factor of `dim`, written as a plain product."""
    if isinstance(dim, int):
        return (), dim
    return (symbol(dim).symbols, 1) if dim.offset or len(dim.symbols) > 8 else (dim.symbols, dim.factor)


def _make(symbols: Iterable[str], factor: int, offset: int = 0) -> Dim:
    ordered = tuple(sorted(symbols))
    return Size(ordered, factor, offset) if ordered and factor else factor + offset


def add(a: Dim, b: Dim) -> Dim:
    if isinstance(a, int):
        return a + b if isinstance(b, int) else Size(b.symbols, b.factor, b.offset + a)
    if isinstance(b, int):
        return add(b, a)
    if a.symbols == b.symbols:
        return _make(a.symbols, a.factor + b.factor, a.offset + b.offset)
    return symbol("sum", *sorted(map(repr, (a, b))))


def multiply(a: Dim, b: Dim) -> Dim:
    if isinstance(a, int) and isinstance(b, int):
        return a * b
    if a == 1 or b == 1:
        return b if a == 1 else a
    (a_symbols, a_factor), (b_symbols, b_factor) = _terms(a), _terms(b)
    return _make(a_symbols + b_symbols, a_factor * b_factor)


def product(dims: Iterable[Dim]) -> Dim:
    return reduce(multiply, [1, *dims])


def divide(a: Dim, b: Dim) -> Dim:
    """a // b."""
    if b == 1:
        return a
    if isinstance(a, int) and isinstance(b, int) and b:
        return a // b
    (a_symbols, a_factor), (b_symbols, b_factor) = _terms(a), _terms(b)
    if b_factor and a_factor % b_factor == 0 and Counter(b_symbols) <= Counter(a_symbols):
        return _make((Counter(a_symbols) - Counter(b_symbols)).elements(), a_factor // b_factor)
    return symbol("quotient", a, b)


def clamped(dim: Dim) -> Dim:
    """max(dim, 0)."""
    if never_negative(dim):
        return dim
    return 0 if isinstance(dim, int) else symbol("clamped", dim)


def _broadcast_dim(a: Dim, b: Dim) -> Dim:
    if a == b or b == 1:
        return a
    if a == 1:
        return b
    if isinstance(a, int) and isinstance(b, int):
        raise ValueError(f"{a} and {b} do not broadcast")
    if isinstance(a, int) or isinstance(b, int):
        return a if isinstance(a, int) else b
    # Named by the set of its members, so that broadcasting with one of them again changes nothing.
    names = [dim.symbols[0] if dim == Size(dim.symbols[:1]) else symbol(dim).symbols[0] for dim in (a, b)]
    return Size(("\0".join(sorted({member for name in names for member in name.split("\0")})),))


def with_rank(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + shape


def broadcast(*shapes: Shape) -> Shape:
    if shapes.count(shapes[0]) == len(shapes):
        return shapes[0]
    rank = max(map(len, shapes))
    return tuple(reduce(_broadcast_dim, dims) for dims in zip(*(with_rank(s, rank) for s in shapes), strict=True))


def static(shape: Shape | None) -> tuple[int, ...] | None:
    """The shape, if all its sizes are known."""
    known = tuple(dim for dim in shape or () if isinstance(dim, int))
    return known if shape is not None and len(known) == len(shape) else None

"""Steps for the layout and indexing operators."""

import math

import numpy as np

from .arithmetic import NUMBERS, with_axis

_LEAST, _MOST = -(2**63), 2**63 - 1
_REDUCTIONS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


def _integers(s, values):
    return s.given(values, np.int64)


def shape(s, x):
    x, start, end = s.operand(x), s.integer(-6, 6), s.pick([None, *range(-6, 7)])
    return s.add("shape", [x], np.array(x.shape[start:end], np.int64), start=start, end=end)


def reshape(s, x):
    x = s.operand(x)
    copied = s.integer(0, x.rank)
    rest = s.shuffled(x.shape[copied:])
    sizes = [math.prod(rest[:2]), *rest[2:]]
    result = x.array.reshape([*x.shape[:copied], *sizes])
    if 0 in sizes:
        return s.add("reshape", [x, _integers(s, result.shape)], result, allow_zero=True)
    if s.flag():
        sizes[s.integer(0, len(sizes) - 1)] = -1
    return s.add("reshape", [x, _integers(s, [0] * copied + sizes)], result)


def squeeze(s, x):
    x = s.operand(x)
    axes = [s.signed(axis, x.rank) for axis in s.axes(x.rank) if x.shape[axis] == 1] if s.flag() else None
    return s.add("squeeze", [x], x.array.squeeze(None if axes is None else tuple(axes)), axes=axes)


def unsqueeze(s, x):
    x, count = s.operand(x), s.integer(1, 2)
    axes = [s.signed(axis, x.rank + count) for axis in s.shuffled(range(x.rank + count))[:count]]
    return s.add("unsqueeze", [x], np.expand_dims(x.array, axes), axes=axes)


def transpose(s, x):
    x = s.operand(x)
    order = s.shuffled(range(x.rank))
    return s.add("transpose", [x], x.array.transpose(order), perm=order)


def strided_slice(s, x):
    x = s.operand(x, ranks=range(1, 6))
    named, stepped = s.flag(), s.flag()
    axes = s.axes(x.rank) if named else range(s.integer(1, x.rank))
    index, starts, ends, steps = [slice(None)] * x.rank, [], [], []
    for axis in axes:
        size = x.shape[axis]
        steps.append(s.pick([1, -1, 2, -3, _MOST, _LEAST]) if stepped else 1)
        start, end = sorted(s.integer(0, size + 1) for _ in range(2))[:: 1 if steps[-1] > 0 else -1]
        starts.append(s.pick([start, start - size, _LEAST, _MOST]))
        ends.append(s.pick([end, end - size, _LEAST, _MOST]))
        # Where NumPy would start before the first element, ONNX starts at it.
        index[axis] = slice(max(starts[-1], -size), ends[-1], steps[-1])
    optional = [_integers(s, [s.signed(axis, x.rank) for axis in axes]) if named else None]
    optional.append(_integers(s, steps) if stepped else None)
    return s.add("slice", [x, _integers(s, starts), _integers(s, ends), *optional], x.array[tuple(index)])


def expand(s, x):
    x = s.operand(x)
    sizes = [s.integer(0, 5) if size == 1 else s.pick([size, 1]) for size in (1, *x.shape)][s.integer(0, x.rank) :]
    result = np.broadcast_to(x.array, np.broadcast_shapes(x.shape, sizes))
    return s.add("expand", [x, _integers(s, sizes)], result)


def tile(s, x):
    x = s.operand(x)
    repeats = [s.pick([2, 1, 1, 3, 1, 0]) for _ in x.shape]
    return s.add("tile", [x, _integers(s, repeats)], np.tile(x.array, repeats))


def _resized(shape, axis, size):
    sizes = list(shape)
    sizes[axis] = size
    return sizes


def concat(s, x):
    x, axis = with_axis(s, x)
    others = [s.integer(-1, 4) for _ in range(s.integer(0, 3))]
    parts = s.shuffled([x, *(x if size < 0 else s.fresh(_resized(x.shape, axis, size), x.dtype) for size in others)])
    return s.add("concat", parts, np.concatenate([part.array for part in parts], axis), axis=axis)


def pad(s, x):
    mode = s.pick(["constant", "reflect", "edge", "wrap"])
    x = s.operand(x, ranks=range(1, 5), empty=mode == "constant")
    pads = [[s.pick([0, 1, 2, 7, -1 if size > 2 else 0]) for _ in range(2)] for size in x.shape]
    crop = tuple(slice(max(-a, 0), size + min(b, 0)) for size, (a, b) in zip(x.shape, pads, strict=True))
    kept, value = x.array[crop], s.fresh((), x.dtype) if s.flag() else None
    if mode == "constant":
        result = np.pad(kept, np.maximum(pads, 0), constant_values=value.array if value else 0)
    else:
        places = []
        for size, (before, after) in zip(kept.shape, np.maximum(pads, 0), strict=True):
            place, period = np.arange(-before, size + after), max(2 * size - 2, 1)
            mirrored = np.minimum(place % period, -place % period)
            places.append({"reflect": mirrored, "edge": place.clip(0, size - 1), "wrap": place % size}[mode])
        result = kept[np.ix_(*places)]
    return s.add("pad", [x, _integers(s, np.transpose(pads).ravel()), value], result, mode=mode)


def reverse_sequence(s, x):
    x = s.operand(x, ranks=range(2, 6))
    time, batch = s.shuffled([0, 1])
    lengths, result = s.rng.integers(0, x.shape[time] + 1, x.shape[batch]), x.array.copy()
    for row, length in zip(result.swapaxes(0, batch), lengths, strict=True):
        row[:length] = row[:length][::-1].copy()
    return s.add("reverse_sequence", [x, s.given(lengths)], result, time_axis=time, batch_axis=batch)


def number_range(s, _):
    unit = s.pick([1, 0.25])
    bounds = [unit * s.integer(-20, 20), unit * s.integer(-20, 20), unit * s.pick([1, -1, 3, -7])]
    return s.add("range", [s.given(bound) for bound in bounds], np.arange(*bounds))


def _indices(s, size, shape):
    return s.given(s.rng.integers(-size, size, shape))


def gather(s, x):
    x, axis = with_axis(s, x, empty=False)
    indices = _indices(s, x.shape[axis], [s.integer(0, 4) for _ in range(s.integer(0, 2))])
    return s.add("gather", [x, indices], x.array.take(indices.array, axis), axis=axis)


def _element_indices(s, x, axis):
    """Indices along the axis, and the whole positions that they stand for."""
    shape = _resized([size - s.integer(0, 1) * (size > 1) for size in x.shape], axis, s.integer(0, 5))
    indices = _indices(s, x.shape[axis], shape)
    return indices, tuple(_resized(np.indices(shape), axis, indices.array))


def _tuples(s, sizes, shape):
    return s.given(np.stack([s.rng.integers(-size, size, shape) for size in sizes], -1))


def gather_elements(s, x):
    x, axis = with_axis(s, x, empty=False)
    indices, positions = _element_indices(s, x, axis)
    return s.add("gather_elements", [x, indices], x.array[positions], axis=axis)


def gather_nd(s, x):
    x = s.operand(x, ranks=range(1, 6), empty=False)
    batch = s.integer(0, x.rank - 1)
    shape = (*x.shape[:batch], *(s.integer(0, 3) for _ in range(s.integer(0, 2))))
    indices = _tuples(s, x.shape[batch : s.integer(batch + 1, x.rank)], shape)
    positions = (*np.indices(shape)[:batch], *np.moveaxis(indices.array, -1, 0))
    return s.add("gather_nd", [x, indices], x.array[positions], batch_dims=batch)


def _scatter(s, op, x, indices, positions, **attrs):
    reduction, result = s.pick([None, *_REDUCTIONS]), x.array.copy()
    updates = s.fresh(result[positions].shape, x.dtype)
    if reduction:
        _REDUCTIONS[reduction].at(result, positions, updates.array)
    else:
        result[positions] = updates.array
    return s.add(op, [x, indices, updates], result, exact=x.exact and not reduction, reduction=reduction, **attrs)


def scatter_elements(s, x):
    x, axis = with_axis(s, x, NUMBERS, empty=False)
    return _scatter(s, "scatter_elements", x, *_element_indices(s, x, axis), axis=axis)


def scatter_nd(s, x):
    x = s.operand(x, NUMBERS, range(1, 6), empty=False)
    indices = _tuples(s, x.shape[: s.integer(1, x.rank)], [s.integer(0, 3) for _ in range(s.integer(0, 2))])
    return _scatter(s, "scatter_nd", x, indices, tuple(np.moveaxis(indices.array, -1, 0)))


STEPS = [shape, reshape, squeeze, unsqueeze, transpose, strided_slice, expand, tile, concat, pad, reverse_sequence]
STEPS += [number_range, gather, gather_elements, gather_nd, scatter_elements, scatter_nd]

"""Gathers, scatters, and masks made from positions."""

import numpy as np

from .call import Call, Result, Tensor, UnsupportedError, lowers, numpy_dtype
from .elementwise import convert_type


@lowers("Gather", "GatherElements")
def _gather(call: Call) -> Result:
    op = "gather" if call.op == "Gather" else "gather_elements"
    return call.builder.add(op, [call.input(0), call.input(1)], axis=call.attr("axis", 0))


@lowers("GatherND")
def _gather_nd(call: Call) -> Result:
    return call.builder.add("gather_nd", [call.input(0), call.input(1)], batch_dims=call.attr("batch_dims", 0) or None)


@lowers("Scatter", "ScatterElements", "ScatterND")
def _scatter(call: Call) -> Result:
    reduction = call.choice("reduction", "none", "add", "mul", "max", "min")
    inputs = [call.input(0), call.input(1), call.input(2)]
    op, axis = ("scatter_nd", None) if call.op == "ScatterND" else ("scatter_elements", call.attr("axis", 0))
    return call.builder.add(op, inputs, axis=axis, reduction=None if reduction == "none" else reduction)


@lowers("OneHot")
def _one_hot(call: Call) -> Result:
    b, values = call.builder, call.input(2)
    indices, depth = b.cast(call.input(0), "int64"), b.reshape(b.cast(call.input(1), "int64"), [])
    if call.version >= 11:
        indices = b.add("where", [b.binary("less", indices, 0), b.binary("add", indices, depth), indices])
    hits = b.binary("equal", b.unsqueeze(indices, [-1]), b.positions(depth))
    chosen = b.add("where", [hits, b.gather(values, 1, 0), b.gather(values, 0, 0)])
    return Tensor(call.move_axis(chosen, -1, call.attr("axis", -1)), call.dtype(2))


@lowers("Hardmax")
def _hardmax(call: Call) -> Result:
    b, x = call.builder, call.input(0)
    axis = call.axis(x, call.attr("axis", -1 if call.version >= 13 else 1))
    if call.version < 13 and axis != call.rank(x) - 1:
        raise UnsupportedError("before opset 13, only the last axis is supported")
    best = b.add("arg_reduce", [x], fn="max", axis=axis, keep_dims=True)
    return b.cast(b.binary("equal", best, call.along(b.positions(b.size(x, axis)), axis, call.rank(x))), "float32")


def _diagonals(call: Call, x: str) -> str:
    """Column minus row, for each element of x's matrices."""
    b = call.builder
    return b.binary("sub", b.positions(b.size(x, -1)), b.unsqueeze(b.positions(b.size(x, -2)), [1]))


@lowers("Trilu", "com.microsoft.Trilu")
def _trilu(call: Call) -> Result:
    b, x = call.builder, call.input(0)
    pair = [call.optional(1) or b.integers(0), _diagonals(call, x)]
    kept = b.add("binary", pair if call.flag("upper", True) else pair[::-1], fn="less_equal")
    return b.add("where", [kept, x, b.like(x, 0)])


@lowers("EyeLike")
def _eye_like(call: Call) -> Result:
    ones = call.builder.binary("equal", _diagonals(call, call.input(0)), call.attr("k", 0))
    dtype = numpy_dtype(call.attr("dtype")) if "dtype" in call.attributes else call.dtype(0)
    return convert_type(call, Tensor(ones, np.dtype(bool)), dtype)


def _true_positions(call: Call, mask: str) -> str:
    """The positions of a vector's true elements, in order: top_k puts the earlier of two equal elements first."""
    b = call.builder
    ones = b.cast(b.cast(mask, "bool"), "int64")
    return b.add_node("top_k", [ones, b.reduce("sum", ones, None, True)], {"axis": 0, "largest": True}, 2)[1]


@lowers("Compress")
def _compress(call: Call) -> Result:
    b, x, axis = call.builder, call.input(0), call.attr("axis", None)
    return b.gather(b.reshape(x, [-1]) if axis is None else x, _true_positions(call, call.input(1)), axis or 0)


@lowers("NonZero")
def _non_zero(call: Call) -> Result:
    b, x = call.builder, call.input(0)
    flat = b.unsqueeze(_true_positions(call, b.reshape(x, [-1])), [0])
    rows: list[str] = []
    for axis in range(call.rank(x) - 1, 0, -1):
        rows.insert(0, b.binary("mod", flat, b.size(x, axis)))
        flat = b.binary("div", flat, b.size(x, axis))
    return Tensor(b.concat([flat, *rows], 0) if call.rank(x) else b.slice(flat, 0, 0, 0), np.dtype(np.int64))

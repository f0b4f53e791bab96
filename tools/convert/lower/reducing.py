"""Reductions, softmax, running sums and TopK."""

import numpy as np

from .call import Call, Result, Tensor, lowers
from .elementwise import FLOAT_MAX
from .layout import flatten

_INT64 = np.dtype(np.int64)
# What is done to each element, the reduction, and what is done to its result.
_REDUCTIONS: dict[str, tuple[str | None, str, str | None]] = {
    **{f"Reduce{name}": (None, name.lower(), None) for name in ("Sum", "Mean", "Max", "Min", "Prod")},
    "ReduceL1": ("abs", "sum", None),
    "ReduceL2": ("square", "sum", "sqrt"),
    "ReduceSumSquare": ("square", "sum", None),
    "ReduceLogSum": (None, "sum", "log"),
}


def _axes(call: Call) -> list[int] | None:
    """None means all of them."""
    axes, empty_means_none = call.integers("axes", 1), call.flag("noop_with_empty_axes")
    # PyTorch lets a scalar be reduced along its "axis 0", and exports that as it is.
    if call.builder.shape(call.input(0)) == ():
        return []
    return axes or ([] if empty_means_none else None)


@lowers(*_REDUCTIONS)
def _reduce(call: Call) -> Result:
    before, fn, after = _REDUCTIONS[call.op]
    b, x, axes, keep_dims = call.builder, call.input(0), _axes(call), call.flag("keepdims", True)
    dtype = b.fact(x).dtype
    if dtype == "bool":
        x = b.cast(x, "float32")
    if before:
        x = b.binary("mul", x, x) if before == "square" else b.unary(before, x)
    if axes != []:
        x = b.reduce(fn, x, axes, keep_dims)
    if dtype == "bool":
        return b.binary("less", b.like(x, 0), x)
    return b.cast(b.unary(after, b.cast(x, "float32")), dtype) if after else x


@lowers("ReduceLogSumExp")
def _log_sum_exp(call: Call) -> Result:
    b, x, axes, keep_dims = call.builder, call.input(0), _axes(call), call.flag("keepdims", True)
    if axes == []:
        return x
    # A finite shift keeps a row of -inf from becoming NaN.
    shift = b.unary("clip", b.reduce("max", x, axes, True), -FLOAT_MAX, FLOAT_MAX)
    total = b.reduce("sum", b.unary("exp", b.binary("sub", x, shift)), axes, True)
    result = b.binary("add", b.unary("log", total), shift)
    return result if keep_dims else b.add("squeeze", [result], axes=axes)


@lowers("ArgMax", "ArgMin")
def _arg_reduce(call: Call) -> Result:
    attrs = {"axis": call.attr("axis", 0), "keep_dims": call.flag("keepdims", True)}
    last = call.flag("select_last_index") or None
    return Tensor(call.builder.add("arg_reduce", [call.input(0)], fn=call.op[3:].lower(), last=last, **attrs), _INT64)


@lowers("Softmax", "LogSoftmax")
def softmax(call: Call, x: str = "") -> str:
    b, x, log = call.builder, x or call.input(0), call.op == "LogSoftmax" or None
    axis = call.attr("axis", -1 if call.version >= 13 else 1)
    shape = b.shape(x)
    if call.version >= 13 or axis == -1 or (shape is not None and all(size == 1 for size in shape[axis:][1:])):
        return b.add("softmax", [x], axis=axis, log=log)
    # Older opsets take the axis and all after it as one.
    return b.reshape(b.add("softmax", [flatten(call, x, axis)], axis=1, log=log), b.sizes(x))


@lowers("CumSum")
def _cumsum(call: Call) -> Result:
    flags = {name: call.flag(name) or None for name in ("exclusive", "reverse")}
    return call.builder.add("cumsum", [call.input(0)], axis=int(call.constant(1, "axis").item()), **flags)


@lowers("TopK")
def _top_k(call: Call) -> list[Result]:
    # Sorted is one of the orders that sorted=0 allows.
    call.has_no_effect("sorted")
    k = call.builder.integers([call.attr("k")]) if call.version < 10 else call.input(1)
    attrs = {"axis": call.attr("axis", -1), "largest": call.flag("largest", True)}
    values, indices = call.builder.add_node("top_k", [call.input(0), k], attrs, 2)
    return [values, Tensor(indices, _INT64)]


@lowers("GlobalAveragePool", "GlobalMaxPool")
def global_pool(call: Call, x: str = "") -> str:
    x = x or call.input(0)
    return call.builder.reduce("max" if "Max" in call.op else "mean", x, range(2, call.rank(x)), True)

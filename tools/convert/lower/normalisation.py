"""Batch, instance, group, layer and Lp normalisation."""

import numpy as np

from .call import Call, Result, Tensor, lowers

# The smallest normal float32: dividing by at least this leaves a vector of zeros as it is.
_TINY = 2.0**-126


@lowers("BatchNormalization")
def _batch(call: Call) -> Result:
    b, (x, scale, bias, mean, variance) = call.builder, call.inputs()
    call.has_no_effect("momentum")
    call.choice("training_mode", 0)
    factor = b.binary("div", scale, b.unary("sqrt", b.binary("add", variance, call.number("epsilon", 1e-5))))
    shift = b.binary("sub", bias, b.binary("mul", mean, factor))
    if call.flag("spatial", True):
        factor, shift = (call.along(vector, 1, max(call.rank(x), 2)) for vector in (factor, shift))
    return b.binary("add", b.binary("mul", x, factor), shift)


def _normalise(call: Call, inputs: list[str], first_axis: int) -> str:
    call.has_no_effect("stash_type")
    return call.builder.add(
        "normalise", inputs, first_axis=first_axis, last_axis=-1, epsilon=call.number("epsilon", 1e-5)
    )


@lowers("InstanceNormalization")
def _instance(call: Call) -> Result:
    x = call.input(0)
    return _normalise(call, [x, *(call.along(call.input(index), 1, call.rank(x)) for index in (1, 2))], 2)


@lowers("GroupNormalization")
def _group(call: Call) -> Result:
    b, x = call.builder, call.input(0)
    grouped = b.reshape(x, [0, call.attr("num_groups"), -1])
    if call.version < 21:
        # Scale and bias were per group at first.
        per_group = [call.along(call.input(index), 1, 3) for index in (1, 2)]
        return b.reshape(_normalise(call, [grouped, *per_group], 2), b.sizes(x))
    scale, bias = (call.along(call.input(index), 1, call.rank(x)) for index in (1, 2))
    return b.binary("add", b.binary("mul", b.reshape(_normalise(call, [grouped], 2), b.sizes(x)), scale), bias)


@lowers("LayerNormalization")
def _layer(call: Call) -> list[Result]:
    b, x, axis = call.builder, call.input(0), call.attr("axis", -1)
    y = _normalise(call, [x, call.input(1), call.optional(2)], axis)
    if not (call.wants(1) or call.wants(2)):
        return [y]
    axes = range(call.axis(x, axis), call.rank(x))
    mean = b.reduce("mean", x, axes, True)
    variance = b.reduce("mean", b.unary("square", b.binary("sub", x, mean)), axes, True)
    inverse = b.unary("reciprocal", b.unary("sqrt", b.binary("add", variance, call.number("epsilon", 1e-5))))
    return [y, *(Tensor(name, np.dtype(np.float32)) for name in (mean, inverse))]


@lowers("LpNormalization")
def _lp(call: Call) -> Result:
    b, x, euclidean = call.builder, call.input(0), call.choice("p", 2, 1) == 2
    total = b.reduce("sum", b.unary("square" if euclidean else "abs", x), [call.attr("axis", -1)], True)
    return b.binary("div", x, b.binary("max", b.unary("sqrt", total) if euclidean else total, _TINY))


@lowers("LRN")
def _local_response(call: Call) -> Result:
    b, x, size = call.builder, call.input(0), call.attr("size")
    window = {"kernel": [size], "strides": [1], "dilations": [1], "pads": [(size - 1) // 2, size // 2]}
    mean = b.add("pool", [b.reshape(b.unary("square", x), [0, 0, -1])], fn="average", count_pads=True, **window)
    base = b.unary("affine", b.reshape(mean, b.sizes(x)), call.number("alpha", 1e-4), call.number("bias", 1))
    return b.binary("div", x, b.binary("pow", base, call.number("beta", 0.75)))

"""Steps for the dense, convolving and pooling layers."""

import math

import numpy as np

from .arithmetic import activate, maybe_activation

WIDTHS = [3, 1, 2, 4, 7, 8, 16, 17, 24, 33, 50, 64, 100]


def weights(s, shape, gain=1.0, origin=None):
    return s.given(s.random(shape, "float32") * gain / math.sqrt(max(shape[-1], 1)), origin=origin)


def _finish(s, op, x, w, sums, **attrs):
    bias, activation = s.fresh(sums.shape[-1:], "float32") if s.flag() else None, maybe_activation(s)
    result = activate(activation, sums + (bias.array if bias else 0))
    return s.add(op, [x, w, bias], result, exact=False, activation=activation, **attrs)


def dense(s, x):
    x = s.operand(x, ["float32"], range(1, 4), empty=False)
    # A random walk of one rounding for each term, on sums of up to about 4.
    s.expect_roundings(4 * math.sqrt(x.shape[-1]))
    w = weights(s, (*s.pick([(), (2,)]), s.pick(WIDTHS), x.shape[-1]))
    return _finish(s, "dense", x, w, x.array @ w.array.reshape(-1, x.shape[-1]).T)


def matmul(s, x):
    a = s.operand(x, ["float32"], range(1, 5))
    if s.integer(0, 5) == 5:
        b = weights(s, a.shape[-1:])
        return s.add("matmul", [a, b], a.array @ b.array, exact=False)
    b, transposed = weights(s, (*s.broadcasting_to(a.shape[:-2]), s.pick([*WIDTHS, 0]), a.shape[-1])), s.flag()
    columns = b.array.swapaxes(-1, -2)
    inputs = [a, b if transposed else s.given(columns)]
    return s.add("matmul", inputs, a.array @ columns, exact=False, transpose_b=transposed)


def _window(s):
    """Half are the usual dense 3-wide kind, which has fast paths."""
    axes = s.integer(1, 2)
    if s.flag():
        return {
            "kernel": [3] * axes,
            "strides": [1] * axes,
            "dilations": [1] * axes,
            "pads": [s.integer(0, 1)] * 2 * axes,
        }
    window = {"kernel": [1, 2, 3, 5], "strides": [1, 2, 3], "dilations": [1, 1, 2]}
    window = {key: [s.pick(options) for _ in range(axes)] for key, options in window.items()}
    return window | {"pads": [s.integer(0, size - 1) for size in window["kernel"] * 2]}


def _spans(window):
    return (np.array(window["kernel"]) - 1) * window["dilations"] + 1


def _image(s, window, channels):
    space = [span + s.pick([0, 1, 2, 5, 8, 13, 30]) for span in _spans(window)]
    return s.fresh((s.pick([1, 2, 1, 3, 0]), *space, channels), "float32")


def _pads(s, window, x, automatic=True):
    """The pads before and after each axis. May add `auto_pad` to the window."""
    if not automatic or s.integer(0, 3) < 3:
        return np.reshape(window["pads"], (2, -1))
    window["auto_pad"] = s.pick(["same_upper", "same_lower"])
    space, strides = np.array(x.shape[1:-1]), np.array(window["strides"])
    total = np.maximum((-(-space // strides) - 1) * strides + _spans(window) - space, 0)
    return np.array([total // 2, total - total // 2])[:: 1 if window["auto_pad"] == "same_upper" else -1]


def _padded(array, before, after, value=0.0):
    return np.pad(array, [(0, 0), *zip(before, after, strict=True), (0, 0)], constant_values=value)


def _taps(padded, window, counts):
    """For each tap, a view of the pixels that it meets in `counts` windows."""
    for tap in np.ndindex(*window["kernel"]):
        axes = zip(np.multiply(tap, window["dilations"]), window["strides"], counts, strict=True)
        yield padded[(slice(None), *(slice(first, first + step * (n - 1) + 1, step) for first, step, n in axes))]


def _filters(s, window):
    """An image, weights, and the weights as one matrix from inputs to outputs for each tap."""
    groups, inputs, outputs = s.pick(
        [(1, s.pick(WIDTHS), s.pick(WIDTHS)), (s.pick(WIDTHS), 1, s.integer(1, 2)), (2, 3, 9)]
    )
    taps = math.prod(window["kernel"])
    w = weights(s, (groups * outputs, taps * inputs))
    blocks = np.einsum("gotc,gh->tgcho", w.array.reshape(groups, outputs, taps, inputs), np.eye(groups))
    window["groups"] = groups
    return _image(s, window, groups * inputs), w, blocks.reshape(taps, groups * inputs, groups * outputs)


def conv(s, _):
    window = _window(s)
    x, w, matrices = _filters(s, window)
    padded = _padded(x.array, *_pads(s, window, x))
    counts = (padded.shape[1:-1] - _spans(window)) // window["strides"] + 1
    sums = sum(pixels @ matrix for pixels, matrix in zip(_taps(padded, window, counts), matrices, strict=True))
    return _finish(s, "conv", x, w, sums, **window)


def conv_transpose(s, _):
    window = _window(s)
    x, w, matrices = _filters(s, window)
    extra = [s.integer(0, stride - 1) for stride in window["strides"]]
    space = (np.array(x.shape[1:-1]) - 1) * window["strides"] + _spans(window) + extra
    sums = np.zeros((x.shape[0], *space, w.shape[0]))
    for pixels, matrix in zip(_taps(sums, window, x.shape[1:-1]), matrices, strict=True):
        pixels += x.array @ matrix
    before, after = _pads(s, window, x, automatic=False)
    sums = sums[(slice(None), *map(slice, before, space - after))]
    return _finish(s, "conv_transpose", x, w, sums, output_padding=extra, **window)


def pool(s, _):
    window, fn, count_pads = _window(s), s.pick(["max", "average"]), s.flag()
    x = _image(s, window, s.pick(WIDTHS))
    (before, after), strides = _pads(s, window, x), np.array(window["strides"])
    ceil = "auto_pad" not in window and s.flag()
    counts = (x.shape[1:-1] + before + after - _spans(window) + ceil * (strides - 1)) // strides + 1
    counts -= ceil & ((counts - 1) * strides >= x.shape[1:-1] + before)
    if fn == "max":
        result = np.max(list(_taps(_padded(x.array, before, after + strides, -np.inf), window, counts)), 0)
    else:
        counted = _padded(_padded(np.ones(x.shape), before, after, float(count_pads)), 0 * before, strides)
        sums = sum(_taps(_padded(x.array, before, after + strides), window, counts))
        result = sums / sum(_taps(counted, window, counts))
    return s.add("pool", [x], result, exact=fn == "max", fn=fn, ceil=ceil, count_pads=count_pads, **window)


STEPS = [dense, matmul, conv, conv_transpose, pool]

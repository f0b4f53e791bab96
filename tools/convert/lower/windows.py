"""Convolutions and pooling. The core's work channels last, so each stands between two transposes."""

from typing import Any

from ..shapes import static
from .call import Call, NotKnownError, Result, UnsupportedError, lowers


def _window(call: Call, kernel: list[int]) -> dict[str, Any]:
    count = len(kernel)
    if count not in (1, 2, 3):
        raise UnsupportedError(f"{count} spatial axes are not supported")
    auto_pad = call.choice("auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", "")
    window = {
        "kernel": kernel,
        "strides": call.attr("strides", None) or [1] * count,
        "dilations": call.attr("dilations", None) or [1] * count,
        "pads": call.attr("pads", None) or [0] * 2 * count,
    }
    for name, values in window.items():
        if len(values) != count * (1 + (name == "pads")) or min(values) < (name != "pads"):
            raise UnsupportedError(f"{name}={values} does not suit {count} spatial axes")
    if auto_pad not in ("NOTSET", ""):
        window["pads"] = [0] * 2 * count
    return window | {"auto_pad": auto_pad.lower() if auto_pad.startswith("SAME") else None}


def _spans(window: dict[str, Any]) -> list[int]:
    return [(taps - 1) * dilation + 1 for taps, dilation in zip(window["kernel"], window["dilations"], strict=True)]


def _shared_out(totals: list[int], more_at_end: bool) -> list[int]:
    smaller, larger = [total // 2 for total in totals], [total - total // 2 for total in totals]
    return smaller + larger if more_at_end else larger + smaller


def _with_fixed_pads(call: Call, x: str, window: dict[str, Any]) -> dict[str, Any]:
    """Writes "same" padding out, where it does not depend on a size that is unknown."""
    sizes = (call.builder.shape(x) or ())[2:] or [None] * len(window["kernel"])
    totals = []
    for size, stride, span in zip(sizes, window["strides"], _spans(window), strict=True):
        if not window["auto_pad"] or (stride > 1 and not isinstance(size, int)):
            return window
        totals.append(max(span - ((size if isinstance(size, int) else 0) % stride or stride), 0))
    return window | {"pads": _shared_out(totals, window["auto_pad"] == "same_upper"), "auto_pad": None}


def _channels_last(call: Call, op: str, inputs: list[str], attrs: dict[str, Any]) -> str:
    b, space = call.builder, range(1, len(attrs["kernel"]) + 1)
    x = b.transpose(inputs[0], [0, *(axis + 1 for axis in space), 1])
    return b.transpose(b.add(op, [x, *inputs[1:]], **attrs), [0, len(space) + 1, *space])


def _weight_shape(call: Call, w: str) -> tuple[int, ...]:
    shape = static(call.builder.shape(w))
    if shape is None:
        raise NotKnownError("the shape of its weights must be known")
    call.choice("kernel_shape", list(shape[2:]))
    return shape


def _part(window: dict[str, Any], axes: list[int]) -> dict[str, Any]:
    """The window of some of three axes."""
    lists = {name: [window[name][axis] for axis in axes] for name in ("kernel", "strides", "dilations")}
    return window | lists | {"pads": [window["pads"][side + axis] for side in (0, 3) for axis in axes]}


def _in_three_axes(call: Call, x: str, w: str, bias: str, window: dict[str, Any]) -> str:
    """The taps along the first axis become channels, and its positions become rows of the batch."""
    if window["auto_pad"]:
        raise NotKnownError("with three spatial axes, strides and auto_pad, the input's sizes must be known")
    b, depth = call.builder, _part(window, [0])
    x = b.add("pad", [x, b.integers([size for pad in depth["pads"] for size in (0, 0, pad, 0, 0)])], mode="constant")
    limit = b.reshape(b.binary("sub", b.size(x, 2), _spans(depth)[0] - 1), [])
    starts = b.add("range", [b.integers(0), limit, b.integers(depth["strides"][0])])
    taps = b.integers(range(0, _spans(depth)[0], depth["dilations"][0]))
    frames = call.move_axis(b.gather(x, b.binary("add", b.unsqueeze(starts, [1]), taps), 2), 2, 1)
    images = call.join_axes(call.join_axes(frames, 2), 0)
    y = _convolve(call, images, call.join_axes(w, 1), bias, _part(window, [1, 2]))
    return call.move_axis(b.reshape(y, b.vector([b.sizes(frames, 0, 2), b.sizes(y, 1)])), 1, 2)


def _convolve(call: Call, x: str, w: str, bias: str, window: dict[str, Any]) -> str:
    rows = call.builder.reshape(call.move_axis(w, 1, -1), [0, -1])
    return _channels_last(call, "conv", [x, rows, bias], window | {"groups": call.attr("group", 1)})


def convolution(call: Call, x: str, w: str, bias: str) -> str:
    kernel = list(_weight_shape(call, w)[2:])
    window = _with_fixed_pads(call, x, _window(call, kernel))
    return (_in_three_axes if len(kernel) == 3 else _convolve)(call, x, w, bias, window)


@lowers("Conv")
def _conv(call: Call) -> Result:
    return convolution(call, call.input(0), call.input(1), call.optional(2))


@lowers("ConvTranspose")
def _conv_transpose(call: Call) -> Result:
    b, x, w, groups = call.builder, call.input(0), call.input(1), call.attr("group", 1)
    channels, per_group, *kernel = _weight_shape(call, w)
    if len(kernel) == 3:
        raise UnsupportedError("3 spatial axes are not supported")
    window = _window(call, kernel)
    same, wanted = window.pop("auto_pad"), call.attr("output_shape", None)
    extra = call.attr("output_padding", None) or [0] * len(kernel)
    if same or wanted:
        totals = []
        for axis, (stride, span) in enumerate(zip(window["strides"], _spans(window), strict=True)):
            total = extra[axis] + span - stride
            if wanted:
                total += call.size(x, 2 + axis) * stride - wanted[axis - len(kernel)]
            totals.append(max(total, 0))
            extra[axis] -= min(total, 0)
        window["pads"] = _shared_out(totals, same == "same_upper")
    by_group = b.reshape(w, [groups, channels // groups, per_group, -1])
    rows = b.reshape(b.transpose(by_group, [0, 2, 3, 1]), [groups * per_group, -1])
    attrs = window | {"groups": groups, "output_padding": extra}
    return _channels_last(call, "conv_transpose", [x, rows, call.optional(2)], attrs)


@lowers("MaxPool", "AveragePool")
def pool(call: Call, x: str = "") -> str:
    x = x or call.input(0)
    # It orders the indices, an output that is refused.
    call.has_no_effect("storage_order")
    window = _window(call, call.attr("kernel_shape"))
    attrs = {
        "fn": "max" if call.op == "MaxPool" else "average",
        "ceil": (call.flag("ceil_mode") and not window["auto_pad"]) or None,
        "count_pads": call.flag("count_include_pad") or None,
    }
    b, window = call.builder, _with_fixed_pads(call, x, window) | attrs
    y = b.cast(x, "float32")
    if len(window["kernel"]) < 3:
        y = _channels_last(call, "pool", [y], window)
    elif window["ceil"] and window["count_pads"]:
        # onnx counts what overhangs the padding, and the runtimes do not.
        raise UnsupportedError("ceil_mode with count_include_pad is not supported on three spatial axes")
    else:
        # Pooling over a box is pooling over its face, and then along its depth.
        faces = _channels_last(call, "pool", [call.join_axes(y, 1)], _part(window, [1, 2]))
        columns = b.reshape(faces, b.vector([b.sizes(x, 0, 3), b.binary("mul", b.size(faces, 2), b.size(faces, 3))]))
        y = b.add("pool", [call.join_axes(columns, 0)], **_part(window, [0]))
        y = b.reshape(y, b.vector([b.sizes(x, 0, 2), b.size(y, 1), b.sizes(faces, 2)]))
    return b.cast(y, b.fact(x).dtype)

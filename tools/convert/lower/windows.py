"""Convolutions and pooling. The core's work channels last, so each stands between two transposes."""

from typing import Any

import numpy as np

from ..shapes import static
from .call import Call, NotKnownError, Result, UnsupportedError, lowers


def _window(call: Call, kernel: list[int]) -> dict[str, Any]:
    count = len(kernel)
    if count not in (1, 2):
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


def convolution(call: Call, x: str, w: str, bias: str) -> str:
    b, (outputs, _, *kernel) = call.builder, _weight_shape(call, w)
    window = _with_fixed_pads(call, x, _window(call, kernel))
    rows = b.reshape(call.move_axis(w, 1, -1), [outputs, -1])
    return _channels_last(call, "conv", [x, rows, bias], window | {"groups": call.attr("group", 1)})


@lowers("Conv")
def _conv(call: Call) -> Result:
    return convolution(call, call.input(0), call.input(1), call.optional(2))


@lowers("ConvTranspose")
def _conv_transpose(call: Call) -> Result:
    b, x, w, groups = call.builder, call.input(0), call.input(1), call.attr("group", 1)
    channels, per_group, *kernel = _weight_shape(call, w)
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
def _pool(call: Call) -> Result:
    x = call.input(0)
    # It orders the indices, an output that is refused.
    call.has_no_effect("storage_order")
    window = _window(call, call.attr("kernel_shape"))
    attrs = {
        "fn": "max" if call.op == "MaxPool" else "average",
        "ceil": (call.flag("ceil_mode") and not window["auto_pad"]) or None,
        "count_pads": call.flag("count_include_pad") or None,
    }
    y = _channels_last(call, "pool", [call.builder.cast(x, "float32")], _with_fixed_pads(call, x, window) | attrs)
    return call.builder.cast(y, call.builder.fact(x).dtype)


@lowers("STFT")
def _stft(call: Call) -> Result:
    """A strided convolution with the windowed Fourier basis."""
    b, x, step = call.builder, call.input(0), int(call.constant(1, "frame_step").item())
    window = call.constant(2, "window") if call.has(2) else None
    length = int(call.constant(3, "frame_length").item()) if window is None or call.has(3) else len(window)
    if call.rank(x) == 2:
        x = b.unsqueeze(x, [2])
    if call.size(x, 2) != 1 or not 0 < length <= _MAX_FRAME:
        raise UnsupportedError(f"only real signals and frames of up to {_MAX_FRAME} samples are supported")
    bins = length // 2 + 1 if call.flag("onesided", True) else length
    basis = np.fft.fft(np.diag(np.ones(length) if window is None else window.astype(np.float64)), axis=0)[:bins]
    rows = b.constant(np.stack([basis.real, basis.imag], axis=1).reshape(2 * bins, length))
    attrs = {"kernel": [length], "strides": [step], "dilations": [1], "pads": [0, 0], "groups": 1, "keep_float": True}
    return b.reshape(b.add("conv", [x, rows], **attrs), [0, 0, bins, 2])


# The basis grows with the square of the frame.
_MAX_FRAME = 4096

"""Moves padding and cropping into a convolution's window, and leaves out work that has no effect."""

from __future__ import annotations

import numpy as np

from ..editor import Editor, Pass, Replacement
from ..program import Node
from ..shapes.rules import FAR
from .matching import cut, cuts_of

PASS = Pass("convolution windows")


def _has_fixed_window(editor: Editor, node: Node) -> bool:
    return "auto_pad" not in node.attrs and editor.fact(node.outputs[0]).rank == len(node.attrs["kernel"]) + 2


def _taps(editor: Editor, node: Node, taken: list[slice]) -> str | None:
    """The weights of some of the taps along each spatial axis."""
    weights, spacing = editor.array(node.inputs[1]), editor.program.spacings.get(node.inputs[1])
    if weights is None or not weights.size:
        return None
    arrays = [
        array.reshape(len(weights), *node.attrs["kernel"], -1)[:, *taken].reshape(len(weights), -1)
        for array in (weights, spacing)
        if array is not None
    ]
    return editor.constant(*arrays)


@PASS.on("conv")
def _pad(editor: Editor, node: Node) -> Replacement:
    pad = editor.producer(node.inputs[0], "pad")
    pads = editor.fact(pad.inputs[1]).integers if pad else None
    if not pad or not pads or not _has_fixed_window(editor, node) or len(pads) != len(node.attrs["pads"]) + 4:
        return None
    table = np.reshape(pads, (2, -1))
    zeros = pad.attrs["mode"] == "constant" and (not pad.input(2) or editor.scalar(pad.inputs[2]) == 0)
    if not zeros or min(pads) < 0 or table[:, [0, -1]].any():
        return None
    return editor.remake(node, {0: pad.inputs[0]}, pads=(table[:, 1:-1].reshape(-1) + node.attrs["pads"]).tolist())[0]


@PASS.on("conv_transpose")
def _unit_stride(editor: Editor, node: Node) -> Replacement:
    """At stride 1, it is a convolution with the taps in reverse order."""
    attrs, count = dict(node.attrs), len(node.attrs["kernel"])
    reach = [(taps - 1) * dilation for taps, dilation in zip(attrs["kernel"], attrs["dilations"], strict=True)]
    pads = np.add(reach * 2, [0] * count + attrs.pop("output_padding")) - attrs["pads"]
    flipped = _taps(editor, node, [slice(None, None, -1)] * count) if max(attrs["strides"]) == 1 else None
    if flipped is None or pads.min() < 0:
        return None
    return editor.add("conv", [node.inputs[0], flipped, node.input(2)], **attrs | {"pads": pads.tolist()})


@PASS.on("conv")
def _taps_on_padding(editor: Editor, node: Node) -> Replacement:
    """On a short input, the outer taps may never see anything but zeros."""
    if not _has_fixed_window(editor, node):
        return None
    attrs, count = node.attrs, len(node.attrs["kernel"])
    sizes = zip((editor.shape(node.inputs[0]) or ())[1:-1], (editor.shape(node.outputs[0]) or ())[1:-1], strict=True)
    kernel, pads, taken = list(attrs["kernel"]), list(attrs["pads"]), [slice(None)] * count
    for axis, (size, steps) in enumerate(sizes):
        if isinstance(size, int) and isinstance(steps, int) and size and steps:
            dilation, travel = attrs["dilations"][axis], (steps - 1) * attrs["strides"][axis]
            first = max(0, (pads[axis] - travel) // dilation)
            beyond = (kernel[axis] - 1) * dilation - pads[axis] - (size - 1)
            last = max(0, min(beyond, pads[count + axis]) // dilation)
            if first + last < kernel[axis]:
                taken[axis] = slice(first, kernel[axis] - last)
                kernel[axis] -= first + last
                pads[axis] -= first * dilation
                pads[count + axis] -= last * dilation
    weights = _taps(editor, node, taken) if kernel != attrs["kernel"] else None
    return editor.remake(node, {1: weights}, kernel=kernel, pads=pads)[0] if weights else None


@PASS.on("slice")
def _crop(editor: Editor, node: Node) -> Replacement:
    """Frames that every reader cuts off are not computed."""
    conv = editor.producer(node.inputs[0], "conv")
    if not conv or not _has_fixed_window(editor, conv):
        return None
    readers = editor.readers(node.inputs[0])
    all_cuts = [(cuts_of(editor, reader) if reader.op == "slice" else None) or {} for reader in readers]
    count, pads = len(conv.attrs["kernel"]), list(conv.attrs["pads"])
    for axis in range(1, count + 1):
        shared = {cuts.get(axis, (0, 0, 0)) for cuts in all_cuts}
        start, end, step = shared.pop()
        stride, size = conv.attrs["strides"][axis - 1], (editor.shape(node.inputs[0]) or ())[axis]
        end = 0 if end >= FAR else min(end - size, 0) if isinstance(size, int) and end >= 0 else end or 1
        begin_pad, end_pad = pads[axis - 1] - start * stride, pads[count + axis - 1] + end * stride
        # Cutting the input of a sequence that is too short for the window would be an error, not an empty result.
        safe = isinstance(size, int) and size > start - end if min(begin_pad, end_pad) < 0 else size != 0
        if shared or step != 1 or start < 0 or end > 0 or not safe:
            continue
        pads[axis - 1], pads[count + axis - 1] = begin_pad, end_pad
        y = editor.remake(conv, pads=pads)[0]
        return {
            reader.outputs[0]: cut(editor, y, {at: taken for at, taken in cuts.items() if at != axis})
            for reader, cuts in zip(readers, all_cuts, strict=True)
        }
    return None

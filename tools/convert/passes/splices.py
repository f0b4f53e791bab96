"""Turns an assignment to a block of a tensor into a concat, and reads a concat's parts where they come from.

PyTorch writes `cache[:, a:b] = new` as a scatter with one index for each element.
"""

from __future__ import annotations

from bisect import bisect_right
from itertools import accumulate

import numpy as np

from ..editor import Editor, Pass, Replacement
from ..program import Node
from ..shapes import static
from .matching import cut, cuts_of, pick_of

PASS = Pass("splices")


def _spliced(editor: Editor, x: str, block: str, bounds: list[tuple[int, int]], axis: int = 0) -> str:
    if axis == len(bounds):
        return block
    start, end = bounds[axis]
    middle = _spliced(editor, editor.slice(x, axis, start, end), block, bounds, axis + 1)
    whole = editor.shape(middle) == editor.shape(x)
    return (
        middle if whole else editor.concat([editor.slice(x, axis, 0, start), middle, editor.slice(x, axis, end)], axis)
    )


@PASS.on("scatter_nd")
def _block(editor: Editor, node: Node) -> Replacement:
    x, indices, shape = node.inputs[0], editor.array(node.inputs[1]), static(editor.shape(node.inputs[0]))
    if indices is None or not indices.size or not indices.ndim or not shape or "reduction" in node.attrs:
        return None
    depth = indices.shape[-1]
    if editor.shape(node.inputs[2]) != indices.shape[:-1] + shape[depth:] or depth > len(shape):
        return None
    points = indices.reshape(-1, depth)
    starts, ends = points[0], points[-1] + 1
    if starts.min() < 0 or (ends <= starts).any() or (ends > shape[:depth]).any():
        return None
    sizes = (ends - starts).tolist()
    if np.prod(sizes) != len(points) or not np.array_equal(np.indices(sizes).reshape(depth, -1).T + starts, points):
        return None
    block = editor.reshape(node.inputs[2], [*sizes, *shape[depth:]])
    return _spliced(editor, x, block, list(zip(starts.tolist(), ends.tolist(), strict=True)))


def _parts(editor: Editor, name: str) -> tuple[int, list[str], list[int]] | None:
    """A concat's axis, its parts and their bounds."""
    concat, rank = editor.producer(name, "concat"), editor.fact(name).rank
    if not concat or not rank:
        return None
    axis = concat.attrs["axis"] % rank
    sizes = [shape[axis] for part in concat.inputs if (shape := editor.shape(part))]
    known = static(tuple(sizes)) if len(sizes) == len(concat.inputs) else None
    return None if known is None else (axis, concat.inputs, [0, *accumulate(known)])


@PASS.on("slice")
def _slice_of_parts(editor: Editor, node: Node) -> Replacement:
    found, cuts = _parts(editor, node.inputs[0]), cuts_of(editor, node)
    if not found or not cuts or cuts.get(found[0], (0, 0, 0))[2] != 1:
        return None
    axis, parts, bounds = found
    taken = range(bounds[-1])[slice(*cuts.pop(axis))]
    if not taken:
        return None
    first, last = bisect_right(bounds, taken[0]) - 1, bisect_right(bounds, taken[-1]) - 1
    if first == last:
        return cut(editor, parts[first], cuts | {axis: (taken.start - bounds[first], taken.stop - bounds[first], 1)})
    whole_parts = not cuts and (taken.start, taken.stop) == (bounds[first], bounds[last + 1])
    return editor.concat(parts[first : last + 1], axis) if whole_parts else None


@PASS.on("gather")
def _pick_of_parts(editor: Editor, node: Node) -> Replacement:
    found, pick = _parts(editor, node.inputs[0]), pick_of(editor, node.outputs[0])
    if not found or not pick or pick.axis != found[0] or not 0 <= pick.position < found[2][-1]:
        return None
    index = bisect_right(found[2], pick.position) - 1
    return editor.gather(found[1][index], pick.position - found[2][index], pick.axis)


@PASS.on("concat")
def _nested(editor: Editor, node: Node) -> Replacement:
    def joins_its_reader(name: str) -> bool:
        inner = editor.private_producer(name, "concat")
        if inner is None:
            return False
        (outer,) = editor.readers(name)
        return outer.op == "concat" and outer.attrs["axis"] == inner.attrs["axis"] and outer.inputs.count(name) == 1

    # The outermost concat takes in all the others at once.
    if joins_its_reader(node.outputs[0]):
        return None
    parts, pending = [], node.inputs[::-1]
    while pending:
        name = pending.pop()
        if joins_its_reader(name) and (inner := editor.producer(name)):
            pending += inner.inputs[::-1]
        else:
            parts.append(name)
    return editor.concat(parts, node.attrs["axis"]) if parts != node.inputs else None

"""What several passes ask about a node."""

from __future__ import annotations

from typing import NamedTuple

from ..builder import Builder
from ..program import Node
from ..shapes import Shape
from ..shapes.sizes import product

LAYERS = ("dense", "conv", "conv_transpose")
# Each cut is (start, end, step), under its axis counted from the front.
Cuts = dict[int, tuple[int, int, int]]


class Pick(NamedTuple):
    """source[..., index, ...] along one axis."""

    source: str
    axis: int
    position: int


def is_plain(node: Node, *fns: str) -> bool:
    return node.attrs["fn"] in fns and "activation" not in node.attrs


def with_constant(builder: Builder, node: Node) -> tuple[str, str] | None:
    """A binary node's computed operand and its constant one. Unless the order is free, the constant is the second."""
    a, b = node.inputs
    if builder.array(b) is not None:
        return a, b
    return (b, a) if builder.array(a) is not None and node.attrs["fn"] in ("add", "mul") else None


def cuts_of(builder: Builder, node: Node) -> Cuts | None:
    """What a slice takes, if that is known."""
    rank = builder.fact(node.inputs[0]).rank
    lists = [builder.fact(name).integers if name else None for name in map(node.input, (3, 1, 2, 4))]
    known = [values for values in lists if values is not None]
    if not rank or len(known) < 4 or len(set(map(len, known))) > 1 or 0 in known[3]:
        return None
    cuts = {
        axis % rank: (start, end, step) for axis, start, end, step in zip(*known, strict=True) if -rank <= axis < rank
    }
    return cuts if len(cuts) == len(known[0]) else None


def cut(builder: Builder, x: str, cuts: Cuts) -> str:
    if not cuts:
        return x
    starts, ends, steps = zip(*(cuts[axis] for axis in sorted(cuts)), strict=True)
    return builder.add("slice", [x, *map(builder.integers, (starts, ends, sorted(cuts), steps))])


def pick_of(builder: Builder, name: str) -> Pick | None:
    """Sees a gather of one index, and a slice of one element that is squeezed."""
    node = builder.producer(name)
    rank = builder.fact(node.inputs[0]).rank if node and node.op in ("gather", "squeeze") else None
    if not node or not rank:
        return None
    if node.op == "gather":
        index = builder.fact(node.inputs[1])
        return (
            Pick(node.inputs[0], node.attrs["axis"] % rank, index.integers[0])
            if index.rank == 0 and index.integers
            else None
        )
    sliced = builder.producer(node.inputs[0], "slice")
    cuts = cuts_of(builder, sliced) if sliced else None
    if not sliced or not cuts or [axis % rank for axis in node.attrs.get("axes", [])] != list(cuts) or len(cuts) > 1:
        return None
    ((axis, (start, end, step)),) = cuts.items()
    size = (builder.shape(sliced.inputs[0]) or ())[axis]
    if isinstance(size, int) and len(taken := range(size)[start:end:step]) == 1:
        return Pick(sliced.inputs[0], axis, taken[0])
    single = end >= 2**31 - 1 if start == -1 else end == start + 1
    return Pick(sliced.inputs[0], axis, start) if single and step == 1 else None


def reshaped(builder: Builder, x: str, wanted: Shape | None) -> str | None:
    """x in another shape, if it provably has as many elements and a constant can describe that shape."""
    shape = builder.shape(x)
    if shape is None or wanted is None or 0 in wanted or product(shape) != product(wanted):
        return None
    if shape == wanted:
        return x
    sizes = shape_constant(shape, wanted)
    return None if sizes is None else builder.reshape(x, sizes)


def shape_constant(shape: Shape, wanted: Shape) -> list[int] | None:
    sizes = [
        0 if shape[axis : axis + 1] == (size,) else size if isinstance(size, int) else -1
        for axis, size in enumerate(wanted)
    ]
    return sizes if sizes.count(-1) <= 1 else None

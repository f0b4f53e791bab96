"""Constants, shapes, and operators that rearrange a tensor."""

from itertools import accumulate, pairwise

import numpy as np

from ..builder import END
from .call import Call, Result, Tensor, UnsupportedError, lowers

_INT64 = np.dtype(np.int64)
_CONSTANT_TYPES = {"value_float": "float32", "value_floats": "float32", "value_int": "int64", "value_ints": "int64"}


@lowers("Constant")
def _constant(call: Call) -> Result:
    name = next(iter(call.attributes), "value")
    if name != "value" and name not in _CONSTANT_TYPES:
        raise UnsupportedError(f"attribute {name!r} is not supported")
    return np.asarray(call.attr(name), _CONSTANT_TYPES.get(name))


@lowers("ConstantOfShape")
def _constant_of_shape(call: Call) -> Result:
    value = call.scope.tensor(call.attr("value", np.zeros((), np.float32)).reshape(()))
    return Tensor(call.builder.add("expand", [value.name, call.input(0)]), value.dtype)


@lowers("Shape")
def _shape(call: Call) -> Result:
    return Tensor(call.builder.sizes(call.input(0), call.attr("start", 0) or None, call.attr("end", None)), _INT64)


@lowers("Size")
def _size(call: Call) -> Result:
    return Tensor(call.builder.reduce("prod", call.builder.sizes(call.input(0)), None, False), _INT64)


@lowers("Reshape")
def _reshape(call: Call) -> Result:
    return call.builder.add("reshape", [call.input(0), call.input(1)], allow_zero=call.flag("allowzero") or None)


def flatten(call: Call, x: str, axis: int) -> str:
    b = call.builder
    parts = [b.reduce("prod", sizes, None, True) for sizes in (b.sizes(x, None, axis), b.sizes(x, axis))]
    return b.reshape(x, b.vector(parts))


@lowers("Flatten")
def _flatten(call: Call) -> Result:
    return flatten(call, call.input(0), call.attr("axis", 1))


@lowers("Squeeze")
def _squeeze(call: Call) -> Result:
    return call.builder.add("squeeze", [call.input(0)], axes=call.integers("axes", 1) or None)


@lowers("Unsqueeze")
def _unsqueeze(call: Call) -> Result:
    axes = call.integers("axes", 1)
    if axes is None:
        raise UnsupportedError("its axes are missing")
    return call.builder.unsqueeze(call.input(0), axes)


@lowers("Transpose")
def _transpose(call: Call) -> Result:
    x = call.input(0)
    perm = call.attr("perm", None) or range(call.rank(x))[::-1]
    if sorted(perm) != list(range(len(perm))):
        raise UnsupportedError(f"perm={perm} is not a permutation")
    return call.builder.transpose(x, perm)


@lowers("Slice")
def _slice(call: Call) -> Result:
    b = call.builder
    starts, ends, axes, steps = (
        call.vector(name, 1 + at) for at, name in enumerate(("starts", "ends", "axes", "steps"))
    )
    if not starts or not ends:
        raise UnsupportedError("its starts or ends are missing")
    listed = b.fact(starts).elements
    if listed is not None:
        axes, steps = axes or b.integers(range(len(listed))), steps or b.integers([1] * len(listed))
    known_ends, known_steps = b.fact(ends).integers, b.fact(steps).integers if steps else None
    if known_ends and known_steps and len(known_ends) == len(known_steps) and min(known_steps) < 0:
        # Some exporters write the largest integer for "to the end" in either direction, and ONNX Runtime takes it so.
        pairs = zip(known_ends, known_steps, strict=True)
        ends = b.integers([-(2**63) if step < 0 and end in (2**31 - 1, 2**63 - 1) else end for end, step in pairs])
    return b.add("slice", [call.input(0), starts, ends, axes, steps])


@lowers("Split")
def _split(call: Call) -> list[Result]:
    b, x, axis, count = call.builder, call.input(0), call.attr("axis", 0), len(call.node.output)
    call.choice("num_outputs", count)
    sizes = call.vector("split", 1)
    known = b.fact(sizes).integers if sizes else None
    bounds: list[int | str]
    if known is not None:
        bounds = [0, *accumulate(known)]
    elif sizes:
        ends = b.add("cumsum", [sizes], axis=0)
        bounds = [0, *(b.slice(ends, 0, index, index + 1) for index in range(count))]
    else:
        part = b.binary("div", b.binary("add", b.size(x, axis), count - 1), count)
        bounds = [0, *(b.binary("mul", part, index) for index in range(1, count)), END]
    return [b.slice(x, axis, start, end) for start, end in pairwise(bounds)]


@lowers("Concat")
def _concat(call: Call) -> Result:
    return call.builder.concat(call.inputs(), call.attr("axis"))


@lowers("Expand", "Tile")
def _repeat(call: Call) -> Result:
    return call.builder.add(call.op.lower(), [call.input(0), call.input(1)])


@lowers("Pad")
def _pad(call: Call) -> Result:
    b, x, pads = call.builder, call.input(0), call.vector("pads", 1)
    value = b.like(x, call.attr("value")) if "value" in call.attributes else call.optional(2)
    if call.has(3):
        axes, rank = [call.axis(x, axis) for axis in call.constant(3, "axes").tolist()], call.rank(x)
        # Axes that are not named read the zero that is added at the end.
        picks = [side + axes.index(axis) if axis in axes else -1 for side in (0, len(axes)) for axis in range(rank)]
        pads = b.gather(b.vector([pads, 0]), b.integers(picks), 0)
    return b.add("pad", [x, pads, value], mode=call.choice("mode", "constant", "reflect", "edge", "wrap"))


@lowers("ReverseSequence")
def _reverse_sequence(call: Call) -> Result:
    axes = {"time_axis": call.choice("time_axis", 0, 1), "batch_axis": call.choice("batch_axis", 1, 0)}
    return call.builder.add("reverse_sequence", [call.input(0), call.input(1)], **axes)


@lowers("Range")
def _range(call: Call) -> Result:
    call.has_no_effect("stash_type")
    return call.builder.add("range", [call.input(0), call.input(1), call.input(2)])


@lowers("DepthToSpace", "SpaceToDepth")
def _move_blocks(call: Call) -> Result:
    b, x, block = call.builder, call.input(0), call.attr("blocksize")
    depth_first = call.choice("mode", "DCR", "CRD") == "DCR"
    batch, channels, height, width = (b.size(x, axis) for axis in range(4))
    # Takes [batch, channels, height, block, width, block] to the order in which the blocks lie in the depth.
    to_depth = [0, 3, 5, 1, 2, 4] if depth_first else [0, 1, 3, 5, 2, 4]
    if call.op == "SpaceToDepth":
        height, width = b.binary("div", height, block), b.binary("div", width, block)
        x = b.transpose(b.reshape(x, b.vector([batch, channels, height, block, width, block])), to_depth)
        return b.reshape(x, b.vector([batch, b.binary("mul", channels, block * block), height, width]))
    channels = b.binary("div", channels, block * block)
    sizes = [batch, channels, height, block, width, block]
    x = b.transpose(b.reshape(x, b.vector([sizes[axis] for axis in to_depth])), np.argsort(to_depth).tolist())
    return b.reshape(x, b.vector([batch, channels, b.binary("mul", height, block), b.binary("mul", width, block)]))

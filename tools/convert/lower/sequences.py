"""Sequences. The core has none, so they are followed here, as lists of tensors or as the slices of one."""

from itertools import accumulate, pairwise

import numpy as np

from ..shapes import axis_in
from .call import Call, Items, NotKnownError, Result, Slices, Tensor, UnsupportedError, lowers


def _sequence(call: Call) -> Items | Slices:
    value = call.value(0)
    if isinstance(value, Items) and value.continues:
        raise UnsupportedError("a loop may only add to the end of a sequence that it carries")
    if not isinstance(value, Items | Slices):
        raise NotKnownError("its input is not a sequence that was made in the graph")
    return value


def _slice_at(call: Call, slices: Slices, position: str | int) -> Tensor:
    b = call.builder
    item = b.gather(slices.tensor.name, position, slices.axis)
    return Tensor(b.unsqueeze(item, [slices.axis]) if slices.keep_axis else item, slices.tensor.dtype)


def _tensors(call: Call) -> list[Tensor]:
    sequence = _sequence(call)
    if isinstance(sequence, Items):
        return list(sequence.tensors)
    return [_slice_at(call, sequence, at) for at in range(call.size(sequence.tensor.name, sequence.axis))]


def _position(call: Call, index: int) -> int:
    return int(call.constant(index, "position").item())


@lowers("SequenceEmpty", "SequenceConstruct")
def _construct(call: Call) -> Result:
    call.has_no_effect("dtype")
    return Items([call.tensor(index) for index in range(len(call.node.input))])


@lowers("SequenceInsert")
def _insert(call: Call) -> Result:
    sequence = call.value(0)
    if isinstance(sequence, Items) and not call.has(2):
        return Items([*sequence.tensors, call.tensor(1)], sequence.continues)
    tensors = _tensors(call)
    tensors.insert(_position(call, 2) if call.has(2) else len(tensors), call.tensor(1))
    return Items(tensors)


@lowers("SequenceErase")
def _erase(call: Call) -> Result:
    tensors = _tensors(call)
    del tensors[_position(call, 1) if call.has(1) else -1]
    return Items(tensors)


@lowers("SequenceAt")
def _at(call: Call) -> Result:
    sequence = _sequence(call)
    if isinstance(sequence, Slices):
        return _slice_at(call, sequence, call.builder.reshape(call.input(1), []))
    return sequence.tensors[_position(call, 1)]


@lowers("SequenceLength")
def _length(call: Call) -> Result:
    b, sequence = call.builder, _sequence(call)
    if isinstance(sequence, Items):
        return np.array(len(sequence.tensors), np.int64)
    return b.reshape(b.size(sequence.tensor.name, sequence.axis), [])


@lowers("SplitToSequence")
def _split(call: Call) -> Result:
    x, axis, keep_axis = call.tensor(0), call.attr("axis", 0), call.flag("keepdims", True)
    if not call.has(1):
        return Slices(x, call.axis(x.name, axis), keep_axis)
    split = call.constant(1, "split")
    if split.ndim == 0 and split == 1:
        return Slices(x, call.axis(x.name, axis), True)
    bounds = accumulate(split.tolist(), initial=0) if split.ndim else range(0, call.size(x.name, axis) + split, split)
    return Items([Tensor(call.builder.slice(x.name, axis, start, end), x.dtype) for start, end in pairwise(bounds)])


@lowers("ConcatFromSequence")
def _concat(call: Call) -> Result:
    b, sequence, axis, new_axis = call.builder, _sequence(call), call.attr("axis"), call.flag("new_axis")
    if isinstance(sequence, Items):
        parts = [b.unsqueeze(item.name, [axis]) if new_axis else item.name for item in sequence.tensors]
        return Tensor(b.concat(parts, axis), sequence.tensors[0].dtype)
    x = sequence.tensor.name
    if sequence.keep_axis:
        x = b.unsqueeze(x, [sequence.axis + 1])
    axis = axis_in(axis, call.rank(x) - (not new_axis))
    x = call.move_axis(x, sequence.axis, axis)
    return Tensor(x if new_axis else call.join_axes(x, axis), sequence.tensor.dtype)

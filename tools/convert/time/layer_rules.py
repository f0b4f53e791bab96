"""What the operators that compute do along time."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from .grid import Kind, Reach, Relation, Span, Spans
from .probe import time_axis_of
from .site import UNKNOWN, Site, bounded, pointwise, rule

LENGTHS, H0, C0, MASK, SAVE_STEP, KEEP, Y0 = 4, 5, 6, 8, 9, 10, 11


def merged(spans: Iterable[Span]) -> Spans | None:
    """The spans of values that meet in one node. None if they put different things on one axis."""
    by_axis: dict[int, Span] = {}
    for span in spans:
        other = by_axis.setdefault(span.axis, span)
        if other != span:
            return None
        by_axis[span.axis] = replace(span, first=min(span.first, other.first), end=max(span.end, other.end))
    return tuple(by_axis[axis] for axis in sorted(by_axis))


def frozen_axes(site: Site, index: int, spans: Spans) -> list[int]:
    """The axes on which an operand without time is as long as the sequence."""
    name = site.node.inputs[index]
    if not name or name in site.all_spans:
        return []
    shift = len(site.output_shape) - len(site.shape(index))
    return [span.axis - shift for span in spans if span.axis >= shift and site.shape(index)[span.axis - shift] > 1]


def _is_same_at_all_times(site: Site, index: int, axes: list[int]) -> bool:
    value = site.value(index)
    return site.node.inputs[index] in site.constants and all((value == value.take([0], axis)).all() for axis in axes)


@rule("unary", "cast", "binary", "where")
def _elementwise(site: Site) -> Relation:
    rank = len(site.output_shape)
    present = [index for index, name in enumerate(site.node.inputs) if name]
    spans = merged(span.at(span.axis + rank - len(site.shape(at))) for at in present for span in site.spans(at))
    if spans is None:
        return UNKNOWN
    for index in present:
        axes = frozen_axes(site, index, spans)
        if axes and not _is_same_at_all_times(site, index, axes):
            return Relation(Kind.PINNED, (spans,))
    return pointwise(spans)


@rule("require")
def _require(site: Site) -> Relation:
    return pointwise(site.spans())


def _across(spans: Spans, axes: Iterable[int]) -> Kind:
    return Kind.GLOBAL if {span.axis for span in spans}.intersection(axes) else Kind.POINTWISE


@rule("softmax", "cumsum")
def _along_axis(site: Site) -> Relation:
    return Relation(_across(site.spans(), [site.axis()]), (site.spans(),))


@rule("normalise")
def _normalise(site: Site) -> Relation:
    relation = _elementwise(site)
    if relation.kind is not Kind.POINTWISE:
        return relation
    first, last = (site.node.attrs[name] % len(site.shape()) for name in ("first_axis", "last_axis"))
    return replace(relation, kind=_across(site.spans(), range(first, last + 1)))


@rule("reduce", "arg_reduce", "top_k")
def _reduce(site: Site) -> Relation:
    attrs, rank = site.node.attrs, len(site.shape())
    listed = [attrs["axis"]] if "axis" in attrs else attrs.get("axes")
    axes = {axis % rank for axis in (range(rank) if listed is None else listed)}
    dropped = axes if len(site.output_shape) < rank else set()
    spans = tuple(
        span.at(span.axis - sum(axis < span.axis for axis in dropped)) for span in site.spans() if span.axis not in axes
    )
    return Relation(_across(site.spans(), axes), (spans, spans))


@rule("dense")
def _dense(site: Site) -> Relation:
    if site.has_timed_inputs(1):
        return UNKNOWN
    is_contracted = any(span.axis == len(site.shape()) - 1 for span in site.spans())
    return Relation(Kind.PINNED) if is_contracted else pointwise(site.spans())


@rule("matmul")
def _matmul(site: Site) -> Relation:
    ranks = [len(site.shape(index)) for index in (0, 1)]
    is_transposed = bool(site.node.attrs.get("transpose_b")) or ranks[1] == 1
    contracted = [ranks[0] - 1, ranks[1] - (1 if is_transposed else 2)]
    batch_rank = max(*ranks, 2) - 2
    own_axis = [batch_rank, len(site.output_shape) - 1]
    kept, contractions = [], 0
    for index in (0, 1):
        for span in site.spans(index):
            if span.axis == contracted[index]:
                contractions += 1
            elif span.axis >= ranks[index] - 2:
                kept.append(span.at(own_axis[index]))
            else:
                kept.append(span.at(span.axis + batch_rank + 2 - ranks[index]))
    spans = merged(kept)
    return UNKNOWN if spans is None else Relation((Kind.POINTWISE, Kind.PINNED, Kind.GLOBAL)[contractions], (spans,))


@rule("conv", "conv_transpose", "pool")
def _window(site: Site) -> Relation:
    if site.has_timed_inputs(1) or len(site.spans()) != 1:
        return UNKNOWN
    (span,) = site.spans()
    is_channels = span.axis == len(site.shape()) - 1
    if is_channels and site.node.op != "pool":
        return Relation(Kind.PINNED)
    if is_channels or span.axis == 0:
        return pointwise((span,))
    attrs, place = site.node.attrs, span.axis - 1
    stride = attrs["strides"][place]
    extent = (attrs["kernel"][place] - 1) * attrs["dilations"][place] + 1
    if attrs.get("auto_pad"):
        return bounded(span, _same_reach(extent, stride, attrs["auto_pad"] == "same_lower"))
    begin, end = attrs["pads"][place :: len(attrs["kernel"])]
    if site.node.op == "conv_transpose":
        growth = extent - stride - begin - end + attrs["output_padding"][place]
        before = max((extent - 1 - begin) // stride, -(-growth // stride), 0)
        after = 1 + max((stride - 1 + begin) // stride, -(growth // stride))
        return bounded(span, Reach(before, after, growth, factor=stride))
    growth = begin + end - extent + stride
    if attrs.get("ceil"):
        # Rounding up adds no window that would start in the padding.
        growth = min(growth, begin) + stride - 1
    # A frame that reads only padding still needs a real frame in its piece.
    return bounded(span, Reach(begin + max(end + 1 - extent, 0), extent - begin, growth, stride))


def _same_reach(extent: int, stride: int, is_lower: bool) -> Reach:
    begins = [(max(extent - stride + short, 0) + is_lower) // 2 for short in range(stride)]
    if len(set(begins)) == 1:
        return Reach(begins[0], extent - begins[0], stride - 1, stride)
    # Every piece that the node is given must then be a multiple of the stride too.
    after = -((begins[0] - extent) // stride) * stride
    return Reach(begins[0], after, stride - 1, stride, follows_length=True)


@rule("recurrent")
def _recurrent(site: Site) -> Relation:
    node = site.node
    if len(site.spans()) != 1 or any(site.spans(index) for index in (1, 2, 3, 7)):
        return UNKNOWN
    (span,) = site.spans()
    if span.axis == 2:
        return Relation(Kind.PINNED)
    if span.axis != time_axis_of(node):
        states = (span.at(1),)
        return pointwise((span.at(node.attrs["y_layout"].index("b")),), states, states)
    if node.input(KEEP):
        return UNKNOWN
    outputs = ((span.at(node.attrs["y_layout"].index("t")),),)
    if not span.is_plain or node.input(SAVE_STEP) or any(node.input(at) in site.all_spans for at in (LENGTHS, H0, C0)):
        return Relation(Kind.GLOBAL, outputs)
    if node.input(MASK) and not site.spans(MASK):
        return Relation(Kind.PINNED, outputs)
    if node.input(LENGTHS) and not np.all(site.value(LENGTHS) == site.shape()[span.axis]):
        return Relation(Kind.GLOBAL if node.inputs[LENGTHS] in site.sizes else Kind.PINNED, outputs)
    return Relation(Kind.RECURRENT, outputs)

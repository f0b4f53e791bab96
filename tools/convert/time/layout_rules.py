"""What the operators that move elements do along time."""

from __future__ import annotations

from dataclasses import replace
from math import prod

from .grid import Kind, Reach, Relation, Span
from .layer_rules import merged
from .site import UNKNOWN, Site, bounded, pointwise, rule

# Exporters write "to the end" as the largest int64 or int32, or as some such number.
FAR = 1 << 24


@rule("transpose")
def _transpose(site: Site) -> Relation:
    order = [axis % len(site.shape()) for axis in site.node.attrs["perm"]]
    return pointwise(tuple(span.at(order.index(span.axis)) for span in site.spans()))


def _placed(site: Site, span: Span) -> Span | None:
    """The span in the reshaped value, unless its frames are spread over several axes."""
    old, new = site.shape(), site.output_shape
    outer, inner = prod(old[: span.axis]) * span.outer, prod(old[span.axis + 1 :]) * span.inner
    for axis in range(len(new)):
        before, after = prod(new[:axis]), prod(new[axis + 1 :])
        if outer % before == 0 and inner % after == 0:
            return replace(span, axis=axis, outer=outer // before, inner=inner // after)
    return None


def _stacked(site: Site, span: Span) -> Relation:
    """A reshape that puts each few frames side by side."""
    old, new = site.shape(), site.output_shape
    for axis, size in enumerate(new):
        if size > 1 and prod(new[:axis]) == prod(old[: span.axis]) and old[span.axis] % size == 0:
            count = old[span.axis] // size
            return bounded(span.at(axis), Reach(0, count, 0, count))
    return UNKNOWN


@rule("reshape", "squeeze", "unsqueeze")
def _reshape(site: Site) -> Relation:
    if site.has_timed_inputs(1) or 0 in site.output_shape:
        return UNKNOWN
    spans = tuple(placed for span in site.spans() if (placed := _placed(site, span)))
    if len(spans) == len(site.spans()):
        return pointwise(spans)
    return _stacked(site, site.spans()[0]) if len(site.spans()) == 1 else UNKNOWN


@rule("expand")
def _expand(site: Site) -> Relation:
    shift = len(site.output_shape) - len(site.shape())
    return pointwise(tuple(span.at(span.axis + shift) for span in site.spans()))


@rule("tile")
def _tile(site: Site) -> Relation:
    is_repeated = any(site.integers(1)[span.axis] != 1 for span in site.spans())
    return UNKNOWN if is_repeated else pointwise(site.spans())


def slice_places(site: Site) -> list[int]:
    """The axis that each of a slice's bounds is for."""
    axes = site.integers(3) if site.node.input(3) else range(len(site.integers(1)))
    return [axis % len(site.shape()) for axis in axes]


@rule("slice")
def _slice(site: Site) -> Relation:
    places = slice_places(site)
    if all(span.axis not in places for span in site.spans()):
        return pointwise(site.spans())
    if len(site.spans()) > 1:
        return UNKNOWN
    (span,) = site.spans()
    place, length = places.index(span.axis), site.shape()[span.axis]
    start, end = site.integers(1)[place], site.integers(2)[place]
    step = site.integers(4)[place] if site.node.input(4) else 1
    if step == -1 and site.output_shape[span.axis] == length:
        return Relation(Kind.GLOBAL, ((replace(span, is_reversed=not span.is_reversed),),))
    if not site.is_elastic and length // 2 < end < length:
        end -= length
    if step < 0 or start < 0 or 0 <= end < (FAR if site.is_elastic else length):
        return UNKNOWN
    return bounded(span, Reach(-start, start + 1, min(end, 0) - start + step - 1, step))


@rule("reverse_sequence")
def _reverse_sequence(site: Site) -> Relation:
    axis = site.node.attrs["time_axis"]
    spans = tuple(replace(span, is_reversed=span.is_reversed != (span.axis == axis)) for span in site.spans())
    return Relation(Kind.GLOBAL, (spans,))


def _padded(span: Span, begin: int, end: int, is_mirrored: bool = False) -> Relation:
    """Frames of the padding come from the sequence's edge, which must therefore be in every piece."""
    edge = max(begin, end, 0) if is_mirrored else 0
    return bounded(span, Reach(begin + max(end, 0) + edge, 1 - begin - min(end, 0), begin + end, least=edge + 1))


@rule("pad")
def _pad(site: Site) -> Relation:
    pads, rank = site.integers(1), len(site.shape())
    if site.has_timed_inputs(1):
        return UNKNOWN
    if not any(any(pads[span.axis :: rank]) for span in site.spans()):
        return pointwise(site.spans())
    if len(site.spans()) > 1 or site.node.attrs["mode"] == "wrap":
        return UNKNOWN
    (span,) = site.spans()
    begin, end = pads[span.axis :: rank]
    return _padded(span, begin, end, site.node.attrs["mode"] == "reflect")


@rule("concat")
def _concat(site: Site) -> Relation:
    indices = range(len(site.node.inputs))
    timed = [index for index in indices if site.node.inputs[index] in site.all_spans]
    spans = merged(span for index in timed for span in site.spans(index))
    if spans is None:
        return UNKNOWN
    if all(span.axis != site.axis() for span in spans):
        return Relation(Kind.POINTWISE if len(timed) == len(indices) else Kind.PINNED, (spans,))
    if len(timed) > 1 or len(spans) > 1:
        return UNKNOWN
    lengths = [site.shape(index)[site.axis()] for index in indices]
    return _padded(spans[0], sum(lengths[: timed[0]]), sum(lengths[timed[0] + 1 :]))


@rule("gather")
def _gather(site: Site) -> Relation:
    axis, added = site.axis(), len(site.shape(1)) - 1
    spans = [span.at(span.axis + axis) for span in site.spans(1)]
    spans += [span.at(span.axis + added * (span.axis > axis)) for span in site.spans() if span.axis != axis]
    is_across = any(span.axis == axis for span in site.spans())
    return Relation(Kind.GLOBAL if is_across else Kind.POINTWISE, (tuple(spans),))

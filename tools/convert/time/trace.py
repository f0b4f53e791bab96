"""Follows some axes of the inputs through a graph, and says what each node does along them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import reduce
from math import lcm

import numpy as np

from ..program import Graph, Node, Program
from . import layout_rules
from .grid import Kind, Reach, Relation, Span, Spans
from .layer_rules import LENGTHS
from .probe import Axis, Probe
from .site import RULES, UNKNOWN, Mask, Site


class Trace:
    """`longer` is a probe that differs in those axes alone. It checks the rules, and stands in where there is none."""

    def __init__(
        self, program: Program, graph: Graph, probe: Probe, axes: Iterable[Axis], longer: Probe | None = None
    ) -> None:
        self.graph = graph
        self.values = probe.values
        # A value with no span here, such as a mean over time, still depends on the frames.
        self.spans: dict[str, Spans] = {}
        self.sizes: dict[str, Mask] = {}
        self._program = program
        self._producers = {name: node for node in graph.nodes for name in node.outputs}
        self.longer = longer
        for index, axis in axes:
            self.spans[graph.inputs[index]] = (Span(axis),)
            self.samples = probe.shapes[index][axis]
        self.relations = {id(node): self._visit(node) for node in graph.nodes}

    def kind(self, node: Node) -> Kind:
        return self.relations[id(node)].kind

    def site(self, node: Node) -> Site:
        is_elastic = self.longer is not None
        return Site(node, self.values, self._program.constants, self.spans, self.sizes, self.samples, is_elastic)

    def fewest_frames(self) -> int:
        return min(span.grid.length(self.samples) for spans in self.spans.values() for span in spans)

    def is_fixed(self, name: str) -> bool:
        return name not in self.spans and name not in self.sizes

    def plain_span(self, name: str) -> Span | None:
        """The value's one time axis, if it can be cut into runs of frames."""
        spans = self.spans.get(name, ())
        return spans[0] if len(spans) == 1 and spans[0].is_plain else None

    def grown_axes(self, name: str) -> list[int]:
        if self.longer is None:
            return [span.axis for span in self.spans.get(name, ())]
        sizes = zip(self.values[name].shape, self.longer.values[name].shape, strict=False)
        return [axis for axis, (short, long) in enumerate(sizes) if short != long]

    def _visit(self, node: Node) -> Relation:
        if all(map(self.is_fixed, node.inputs)):
            return Relation(Kind.FIXED)
        outputs = [name for name in node.outputs if name]
        is_timed = node.op != "shape" and any(name in self.spans for name in node.inputs)
        if not is_timed and not any(map(self.grown_axes, outputs)):
            changing = {name: mask for name in outputs if (mask := self._changing(node, name)).any()}
            self.sizes |= changing
            return Relation(Kind.SIZE if changing else Kind.FIXED)
        relation = RULES[node.op](self.site(node)) if is_timed and node.op in RULES else UNKNOWN
        relation = self._as_crop(node) or relation
        found = dict(zip(node.outputs, relation.outputs, strict=False))
        for name in outputs:
            self.spans[name] = found.get(name, ())
            if not self._agrees_with_probes(name):
                self.spans[name] = self._observed_spans(name)
                relation = UNKNOWN
        if relation.kind is not Kind.PINNED and self._reads_whole_sequence(node, relation):
            return Relation(Kind.GLOBAL)
        return relation

    def _as_crop(self, node: Node) -> Relation | None:
        """A slice that cuts frames to the number that another value has, as after a transposed convolution."""
        span = self.plain_span(node.inputs[0]) if node.op == "slice" else None
        if span is None or [name for name in node.inputs if name in self.sizes] != node.inputs[2:3]:
            return None
        site, measured = self.site(node), node.inputs[2]
        while (producer := self._producers[measured]).op in ("gather", "slice", "squeeze", "unsqueeze", "reshape"):
            measured = producer.inputs[0]
        other = self.plain_span(producer.inputs[0]) if producer.op == "shape" else None
        steps = site.integers(4) if node.input(4) else [1]
        if other is None or (layout_rules.slice_places(site), site.integers(1), steps) != ([span.axis], [0], [1]):
            return None
        period = range(self.samples, self.samples + lcm(span.grid.divisor, other.grid.divisor))
        is_cut = all(other.grid.length(samples) <= span.grid.length(samples) for samples in period)
        is_same_rate = span.grid.factor * other.grid.divisor == other.grid.factor * span.grid.divisor
        cropped = (replace(span, grid=other.grid),)
        return Relation(Kind.BOUNDED, (cropped,), Reach(0, 1, 0)) if is_cut and is_same_rate else None

    def _reads_whole_sequence(self, node: Node, relation: Relation) -> bool:
        """Whether the node uses the length, or a summary of the frames, in a way that no rewriting removes."""
        sized = [index for index, name in enumerate(node.inputs) if name in self.sizes]
        if node.op in ("reshape", "expand") and sized == [1] and len(self.spans[node.outputs[0]]) == 1:
            changing = self.sizes[node.inputs[1]]
            place = self.spans[node.outputs[0]][0].axis - self.values[node.outputs[0]].ndim
            sized = [] if np.flatnonzero(changing).tolist() == [changing.size + place] else sized
        if (relation.kind, sized) == (Kind.RECURRENT, [LENGTHS]) or self._as_crop(node):
            sized = []
        return bool(sized) or any(self.spans.get(name) == () for name in node.inputs)

    def _agrees_with_probes(self, name: str) -> bool:
        spans = self.spans[name]
        is_complete = {span.axis for span in spans}.issuperset(self.grown_axes(name))
        return is_complete and all(self._fits(name, span) for span in spans)

    def _fits(self, name: str, span: Span) -> bool:
        return self.values[name].shape[span.axis] == span.size(self.samples) and (
            self.longer is None or self.longer.values[name].shape[span.axis] == span.size(2 * self.samples)
        )

    def _observed_spans(self, name: str) -> Spans:
        """Gives each axis that grows the latest grid that grows as it does."""
        if self.longer is None:
            return ()
        known = [
            span for other, spans in reversed(self.spans.items()) if other != name for span in spans if span.is_plain
        ]
        fitting = [
            next((span.at(axis) for span in known if self._fits(name, span.at(axis))), None)
            for axis in self.grown_axes(name)
        ]
        spans = tuple(span for span in fitting if span)
        return spans if len(spans) == len(fitting) else ()

    def _changing(self, node: Node, output: str) -> Mask:
        """The elements of a size, or of a list of sizes, that change with the sequence's length."""
        site, shape = self.site(node), self.values[output].shape
        if node.op == "shape":
            axes = np.isin(np.arange(len(site.shape())), self.grown_axes(node.inputs[0]))
            return axes[node.attrs.get("start") : node.attrs.get("end")]
        masks = [self.sizes.get(name, np.zeros(self.values[name].shape, bool)) for name in node.inputs if name]
        has_fixed_places = all(map(self.is_fixed, node.inputs[1:]))
        if node.op in ("unary", "cast", "binary", "where"):
            return np.broadcast_to(reduce(np.logical_or, masks), shape)
        if node.op == "concat":
            return np.concatenate(masks, site.axis())
        if node.op in ("reshape", "squeeze", "unsqueeze", "require") and has_fixed_places:
            return masks[0].reshape(shape)
        if node.op == "gather" and has_fixed_places:
            return np.asarray(masks[0].take(site.value(1), site.axis()))
        if node.op == "slice" and has_fixed_places and layout_rules.slice_places(site) == [0]:
            step = site.integers(4)[0] if node.input(4) else 1
            return masks[0][site.integers(1)[0] : site.integers(2)[0] : step]
        # Packed sequences are sorted by length. The rows of a window are equally long, so their order stands.
        is_order_of_rows = node.op == "top_k" and output == node.output(1) and np.ptp(site.value(0)) == 0
        return np.full(shape, not is_order_of_rows)

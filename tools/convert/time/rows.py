"""Frees a graph from its declared batch size and length, so that one row of a padded batch can be run alone."""

from __future__ import annotations

import numpy as np

import brnn_rt

from ..evaluate import load_graph
from ..program import Array, Graph, Node, Program
from ..shapes import core_dtype
from .axes import layers_along
from .grid import Kind
from .layer_rules import C0, H0, KEEP, LENGTHS, frozen_axes
from .layout_rules import slice_places
from .probe import LIMITS, time_axis_of
from .rewrite import TO_THE_END, NodeList, pruned, with_inputs, with_narrow_constants
from .trace import Trace


class _RowThaw:
    def __init__(self, program: Program, time: Trace, rows: Trace | None) -> None:
        self._result = NodeList(program)
        self._time = time
        self._rows = rows
        self._traces = [trace for trace in (time, rows) if trace]

    def graph(self) -> Graph:
        graph = self._time.graph
        for node in graph.nodes:
            self._result.nodes.append(self._thawed(node))
        return pruned(graph.inputs, graph.outputs, self._result.nodes)

    def _thawed(self, node: Node) -> Node:
        output = node.outputs[0]
        if node.op == "recurrent":
            return self._layer(node)
        if node.op == "gather" and self._takes_last_frame(node):
            return with_inputs(node, {1: self._result.constant(np.full_like(self._time.values[node.inputs[1]], -1))})
        if not any(trace.spans.get(output) and trace.spans.get(node.inputs[0]) for trace in self._traces):
            return self._narrowed(node)
        if node.op == "reshape" and len(self._time.spans.get(output, ())) < 2:
            return Node("reshape", [node.inputs[0], self._shape(output)], node.outputs, {}, node.name)
        if node.op == "expand":
            shape = np.array(self._time.values[output].shape)
            shape[[span.axis for trace in self._traces for span in trace.spans.get(output, ())]] = 1
            is_frozen = node.inputs[1] in self._result.program.constants
            return with_inputs(node, {1: self._result.constant(shape)}) if is_frozen else node
        if node.op == "slice" and self._time.kind(node) is Kind.BOUNDED:
            site = self._time.site(node)
            axis, ends = site.spans()[0].axis, site.value(2).copy()
            place, length = slice_places(site).index(axis), site.shape()[axis]
            if ends[place] >= 0:
                ends[place] = ends[place] - length if ends[place] < length else TO_THE_END
            return with_inputs(node, {2: self._result.constant(ends)})
        return self._narrowed(node)

    def _takes_last_frame(self, node: Node) -> bool:
        site, span = self._time.site(node), self._time.plain_span(node.inputs[0])
        is_constant = node.inputs[1] in self._result.program.constants
        return bool(
            span and span.axis == site.axis() and is_constant and site.integers(1) == [site.shape()[span.axis] - 1]
        )

    def _narrowed(self, node: Node) -> Node:
        changes: dict[int, list[int]] = {}
        for trace in self._traces:
            if node.op in ("binary", "where", "normalise") and trace.kind(node) is Kind.POINTWISE:
                site, spans = trace.site(node), trace.spans[node.outputs[0]]
                for index in range(len(node.inputs)):
                    changes[index] = [*changes.get(index, ()), *frozen_axes(site, index, spans)]
        return with_narrow_constants(self._result, node, changes)

    def _layer(self, node: Node) -> Node:
        constants = self._result.program.constants
        states = [place for place in (H0, C0) if node.input(place) in constants]
        same = [place for place in states if np.ptp(constants[node.inputs[place]], axis=1).max() == 0]
        thawed = with_narrow_constants(self._result, node, {place: [1] for place in same})
        if node.input(KEEP) in constants and node in layers_along(self._time):
            thawed = with_inputs(thawed, {KEEP: self._kept_steps(node)})
        is_full = node.input(LENGTHS) in constants and self._time.kind(node) is Kind.RECURRENT
        return with_inputs(thawed, {LENGTHS: ""}) if is_full else thawed

    def _kept_steps(self, node: Node) -> str:
        """A bound near the end is counted from the end."""
        axis, bounds = time_axis_of(node), self._time.values[node.inputs[KEEP]]
        length = self._time.values[node.inputs[0]].shape[axis]
        is_late = (2 * bounds > length).astype(np.int64)
        return self._linear(node.inputs[0], axis, is_late, bounds - is_late * length)

    def _linear(self, source: str, axis: int, factors: Array, offsets: Array) -> str:
        """factors * source.shape[axis] + offsets"""
        size = self._result.add("shape", [source], start=axis, end=axis + 1)
        scaled = self._result.add("binary", [size, self._result.constant(factors)], fn="mul")
        return self._result.add("binary", [scaled, self._result.constant(offsets)], fn="add")

    def _shape(self, name: str) -> str:
        """Time takes what is left, and rows are counted on the input."""
        shape = np.array(self._time.values[name].shape)
        time_axes = [span.axis for span in self._time.spans.get(name, ())]
        spans = self._rows.spans.get(name, ()) if self._rows else ()
        per_row = np.zeros_like(shape)
        for span in spans:
            per_row[span.axis], shape[span.axis] = span.outer * span.inner, 0
        per_row[time_axes], shape[time_axes] = 0, -1
        if not self._rows or not per_row.any():
            return self._result.constant(shape)
        source = next(name for name in self._rows.graph.inputs if name in self._rows.spans)
        return self._linear(source, self._rows.spans[source][0].axis, per_row, shape)


def plan_rows(program: Program, time: Trace, rows: Trace | None) -> Graph | None:
    """None if the graph cannot follow other sizes."""
    is_folded = any(not span.is_plain for name in time.graph.outputs for span in time.spans.get(name, ()))
    if is_folded or any(time.kind(node) is Kind.PINNED for node in time.graph.nodes):
        return None
    graph = _RowThaw(program, time, rows).graph()
    dtypes = [core_dtype(port.dtype) for port in program.inputs]
    freed = load_graph(program, graph, dtypes, LIMITS)
    rng = np.random.default_rng(0)
    feeds = {name: np.ones(time.values[name].shape, dtype) for name, dtype in zip(graph.inputs, dtypes, strict=True)}
    feeds |= {name: rng.random(x.shape, np.float32) for name, x in feeds.items() if x.dtype.kind == "f"}
    whole = load_graph(program, time.graph, dtypes, LIMITS).run(feeds).values()
    row = {name: _first(rows, name, x, 1) for name, x in feeds.items()}
    shorter = time.samples - max(span.grid.divisor for spans in time.spans.values() for span in spans)
    try:
        alone = freed.run(row).values()
        cut = freed.run({name: _first(time, name, x, shorter) for name, x in row.items()}).values()
    except brnn_rt.InputError:
        return None
    for name, want, got, part in zip(graph.outputs, whole, alone, cut, strict=True):
        first, span = _first(rows, name, want, 1), time.plain_span(name)
        if first.shape != got.shape or not np.allclose(got, first, 1e-3, 1e-3, equal_nan=True):
            return None
        if part.shape != _first(time, name, got, span.size(shorter) if span else shorter).shape:
            return None
    return graph


def _first(trace: Trace | None, name: str, array: Array, count: int) -> Array:
    """The first few places along the traced axis."""
    for span in trace.spans.get(name, ()) if trace else ():
        array = array.take(range(count * span.outer * span.inner), span.axis)
    return array

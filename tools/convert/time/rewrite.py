"""Rewrites a copy of the main graph, so that its nodes can be given any run of frames."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..program import Graph, Node, Program
from ..prune import prune_graph
from .grid import Kind
from .layer_rules import LENGTHS, frozen_axes
from .layout_rules import slice_places
from .probe import Axis, Probe
from .trace import Trace

TO_THE_END = np.iinfo(np.int64).max


class NodeList:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.nodes: list[Node] = []

    def constant(self, value: ArrayLike) -> str:
        name = self.program.fresh_name()
        self.program.constants[name] = np.asarray(value)
        return name

    def add(self, op: str, inputs: list[str], output: str = "", label: str = "", **attrs: Any) -> str:
        self.nodes.append(Node(op, inputs, [output or self.program.fresh_name()], attrs, label))
        return self.nodes[-1].outputs[0]

    def copy(self, node: Node, names: dict[str, str]) -> None:
        """Adds a copy that has new outputs, and enters those in `names`."""
        inputs = [names.get(name, name) for name in node.inputs]
        names.update((name, self.program.fresh_name()) for name in node.outputs if name)
        self.nodes.append(replace(node, inputs=inputs, outputs=[names.get(name, "") for name in node.outputs]))


def with_inputs(node: Node, inputs: dict[int, str]) -> Node:
    changed = dict(enumerate(node.inputs)) | inputs
    return replace(node, inputs=[changed.get(index, "") for index in range(max(changed) + 1)])


def with_narrow_constants(nodes: NodeList, node: Node, axes: dict[int, list[int]]) -> Node:
    """Lets some constant inputs broadcast along axes on which they do not vary."""
    inputs = {}
    for index, narrowed in axes.items():
        if narrowed:
            value = nodes.program.constants[node.inputs[index]]
            inputs[index] = nodes.constant(
                value[tuple(slice(1 if at in narrowed else None) for at in range(value.ndim))]
            )
    return with_inputs(node, inputs)


def pruned(inputs: list[str], outputs: list[str], nodes: list[Node]) -> Graph:
    graph = Graph(inputs, outputs, [replace(node) for node in nodes])
    prune_graph(graph)
    return graph


def inline_branches(program: Program, graph: Graph, probe: Probe) -> Graph | None:
    """Replaces each `if` on shapes by the branch that the probe took. Inputs that take the other are refused."""
    result = NodeList(program)
    from_data = set(graph.inputs)
    is_changed = False
    for node in graph.nodes:
        if node.op != "shape" and from_data.intersection(node.inputs):
            from_data.update(node.outputs)
        if node.op != "if" or node.inputs[0] in from_data or from_data.isdisjoint(node.inputs):
            result.nodes.append(node)
            continue
        is_changed = True
        is_taken = bool(probe.values[node.inputs[0]].all())
        branch = node.attrs["then" if is_taken else "else"]
        condition = node.inputs[0] if is_taken else result.add("unary", node.inputs[:1], fn="not")
        names = dict(zip(branch.inputs, node.inputs[1:], strict=True))
        for inner in branch.nodes:
            result.copy(inner, names)
        message = "a stream needs input of the usual shape, and this takes the model down another branch"
        for output, name in zip(node.outputs, branch.outputs, strict=False):
            result.add("require", [names.get(name, name), condition], output, node.name, message=message)
    return pruned(graph.inputs, graph.outputs, result.nodes) if is_changed else None


def fill_in_lengths(program: Program, graph: Graph, lengths: list[int], time: Axis) -> Graph:
    """Makes the inputs that hold the rows' lengths say that every row is as long as the frames given."""
    result = NodeList(program)
    length = result.add("shape", [graph.inputs[time[0]]], start=time[1], end=time[1] + 1)
    length = result.add("squeeze", [length], axes=[0])
    names = {
        name: result.add("expand", [length, result.add("shape", [name])])
        for name in (graph.inputs[index] for index in lengths)
    }
    result.nodes += [replace(node, inputs=[names.get(name, name) for name in node.inputs]) for node in graph.nodes]
    return pruned(graph.inputs, graph.outputs, result.nodes)


class Thaw:
    """Takes the sequence's length out of nodes that only pass it on.

    What they need instead is the same for a whole sequence. `setup` has the nodes that compute it, to follow the
    graph's own.
    """

    def __init__(self, program: Program, trace: Trace) -> None:
        self.setup = NodeList(program)
        self._trace = trace

    def node(self, node: Node) -> Node:
        kind = self._trace.kind(node)
        if kind is Kind.RECURRENT:
            return with_inputs(node, {LENGTHS: ""})
        if kind not in (Kind.POINTWISE, Kind.BOUNDED):
            return node
        spans = self._trace.spans.get(node.outputs[0], ())
        if node.op in ("reshape", "expand") or (node.op == "squeeze" and not node.attrs.get("axes")):
            return self._resized(node) if len(spans) == 1 else node
        if node.op == "slice" and kind is Kind.BOUNDED:
            return self._without_end(node)
        if node.op in ("binary", "where", "normalise"):
            site = self._trace.site(node)
            frozen = {index: frozen_axes(site, index, spans) for index in range(len(node.inputs))}
            return with_narrow_constants(self.setup, node, frozen)
        return node

    def _resized(self, node: Node) -> Node:
        (span,) = self._trace.spans[node.outputs[0]]
        op = "expand" if node.op == "expand" else "reshape"
        is_time = self.setup.constant(np.arange(self._trace.values[node.outputs[0]].ndim) == span.axis)
        any_length = self.setup.constant(np.int64(1 if op == "expand" else -1))
        shape = self.setup.add("where", [is_time, any_length, self.setup.add("shape", node.outputs[:1])])
        return Node(op, [node.inputs[0], shape], node.outputs, {}, node.name)

    def _without_end(self, node: Node) -> Node:
        """Frames that the whole sequence would lose at its end are never asked for, so no piece need lose any."""
        site = self._trace.site(node)
        is_time = np.array(slice_places(site)) == site.spans()[0].axis
        ends = self.setup.add("where", [self.setup.constant(is_time), self.setup.constant(TO_THE_END), node.inputs[2]])
        return with_inputs(node, {2: ends})

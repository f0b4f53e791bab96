"""Puts nodes in running order and removes what nothing reads."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from .program import Graph, Program
from .writer import names_read

AnyNode = TypeVar("AnyNode")


def running_order(
    nodes: Sequence[AnyNode],
    outputs: Iterable[str],
    reads: Callable[[AnyNode], Iterable[str]],
    writes: Callable[[AnyNode], Iterable[str]],
) -> list[AnyNode]:
    """The nodes that the outputs need, each after its producers and otherwise in their given order."""
    position = {name: index for index, node in enumerate(nodes) for name in writes(node) if name}
    needs: dict[int, list[int]] = {}
    pending = [position[name] for name in outputs if name in position]
    while pending:
        index = pending.pop()
        if index not in needs:
            needs[index] = [position[name] for name in reads(nodes[index]) if name in position]
            pending += needs[index]
    ordered = []
    pending = sorted(needs, reverse=True)
    while pending:
        index = pending.pop()
        if index < 0:
            ordered.append(nodes[~index])
        elif index in needs:
            pending += [~index, *reversed(needs.pop(index))]
    return ordered


def prune_graph(graph: Graph) -> None:
    graph.nodes = running_order(graph.nodes, graph.outputs, lambda node: node.inputs, lambda node: node.outputs)
    read = {name for node in graph.nodes for name in node.inputs}.union(graph.outputs)
    for node in graph.nodes:
        if node.op == "recurrent":
            node.outputs = [name if name in read else "" for name in node.outputs]


def prune(program: Program) -> None:
    for graph in program.graphs():
        prune_graph(graph)
    read = names_read(program)
    program.constants = {name: array for name, array in program.constants.items() if name in read}
    program.scales = {name: array for name, array in program.scales.items() if name in read}
    program.spacings = {name: array for name, array in program.spacings.items() if name in read}

"""Tells each loop the type and shape of its scanned values, which it cannot see if it makes no trips."""

from collections.abc import Sequence

from .program import Graph, Program
from .shapes import Fact, analyse, nested_inputs


def describe_scans(program: Program) -> None:
    if any(node.op == "loop" for graph in program.graph.walk() for node in graph.nodes):
        _describe(program, program.graph, None)


def _describe(program: Program, graph: Graph, inputs: Sequence[Fact] | None) -> list[Fact]:
    """Gives the facts of the graph's outputs."""
    facts = analyse(program, graph, inputs)
    for node in graph.nodes:
        for subgraph in node.subgraphs():
            outputs = _describe(program, subgraph, nested_inputs(program, node, facts))
            if node.op == "loop":
                node.attrs["scanned"] = [
                    {"dtype": fact.dtype, "shape": [size if isinstance(size, int) else 0 for size in fact.shape or ()]}
                    for fact in outputs[1 + node.attrs["carried"] :]
                ]
    return [facts[name] for name in graph.outputs]

"""Static analysis: the type, rank and sizes of each value, and the elements of those that hold sizes.

A node that cannot run gets outputs of unknown shape. It may lie in a branch that is never taken; if not, the core
reports it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress

from ..program import Graph, Node, Port, Program
from .fact import Fact, axis_in, constant_fact, core_dtype
from .rules import SHAPE_RULES, Inputs, named, output_dtype, recurrent_sizes
from .sizes import Dim, Shape, Size, never_negative, static
from .values import output_values

__all__ = [
    "MAX_LOOPS_FOLLOWED",
    "Dim",
    "Fact",
    "Facts",
    "Shape",
    "Size",
    "analyse",
    "axis_in",
    "core_dtype",
    "either",
    "infer",
    "nested_inputs",
    "port_fact",
    "static",
]

_MAX_INPUTS = 11
# Each level of loops multiplies the work of finding the shapes that stay the same from trip to trip.
MAX_LOOPS_FOLLOWED = 3


class Facts(dict[str, Fact]):
    """Facts by name. Those of constants appear when they are asked for."""

    def __init__(self, program: Program) -> None:
        super().__init__()
        self._program = program

    def __missing__(self, name: str) -> Fact:
        array = self._program.constants[name]
        self[name] = Fact("float32", array.shape) if name in self._program.scales else constant_fact(array)
        return self[name]


def port_fact(port: Port) -> Fact:
    """Axes that share a name get separate symbols: files reuse names, such as "?", for sizes that differ."""
    if port.shape is None:
        return Fact(core_dtype(port.dtype))
    shape = [dim if isinstance(dim, int) else Size((f"{port.name}[{axis}]",)) for axis, dim in enumerate(port.shape)]
    return Fact(core_dtype(port.dtype), tuple(shape))


def analyse(program: Program, graph: Graph | None = None, inputs: Sequence[Fact] | None = None) -> Facts:
    """The facts of one graph: by default the main one, with the inputs that the program declares."""
    graph = graph or program.graph
    facts = Facts(program)
    facts.update(zip(graph.inputs, map(port_fact, program.inputs) if inputs is None else inputs, strict=True))
    for node in graph.nodes:
        facts.update(
            (name, fact) for name, fact in zip(node.outputs, infer(program, node, facts), strict=False) if name
        )
    return facts


def infer(program: Program, node: Node, facts: Mapping[str, Fact]) -> list[Fact]:
    """The facts of all the outputs that the node can have."""
    if node.op == "if":
        arguments = nested_inputs(program, node, facts)
        branches = [_output_facts(program, node.attrs[branch], arguments) for branch in ("then", "else")]
        return [either(a, b, _label(node, at)) for at, (a, b) in enumerate(zip(*branches, strict=True))]
    if node.op == "loop":
        return _loop_outputs(program, node, facts)
    inputs: Inputs = [facts[name] if name else None for name in node.inputs] + [None] * (_MAX_INPUTS - len(node.inputs))
    fact = Fact(output_dtype(node, inputs))
    with suppress(ValueError, IndexError):
        fact = Fact(fact.dtype, named(SHAPE_RULES[node.op](node, inputs), _label(node, 0)))
        if fact.dtype != "float32" and fact.elements is not None:
            fact = Fact(fact.dtype, fact.shape, output_values(node, inputs, len(fact.elements)))
    if node.op == "recurrent":
        sizes = recurrent_sizes(node, inputs)
        return [fact, *[Fact("float32", named([sizes[letter] for letter in "dbh"], _label(node, 1)))] * 2]
    return [fact, Fact("int64", fact.shape)] if node.op == "top_k" else [fact]


def nested_inputs(program: Program, node: Node, facts: Mapping[str, Fact]) -> list[Fact]:
    """What holds for the inputs of an `if`'s branches, or for those of a loop's body on every trip."""
    if node.op == "if":
        return [facts[name] for name in node.inputs[1:]]
    return _settle_loop(program, node, facts)[0]


def _label(node: Node, index: int) -> str:
    return f"{max(node.outputs)}:{index}"


def _output_facts(program: Program, graph: Graph, inputs: Sequence[Fact]) -> list[Fact]:
    facts = analyse(program, graph, inputs)
    return [facts[name] for name in graph.outputs]


def either(a: Fact, b: Fact, name: str) -> Fact:
    """What holds for the value `name`, which is one of two."""
    if a.shape is None or b.shape is None or a.rank != b.rank:
        return Fact(a.dtype)
    shape = named([x if x == y else None for x, y in zip(a.shape, b.shape, strict=True)], name)
    return Fact(a.dtype, shape, a.values if a.values == b.values else None)


def _loop_depth(graph: Graph) -> int:
    return max(
        (_loop_depth(inner) + (node.op == "loop") for node in graph.nodes for inner in node.subgraphs()), default=0
    )


def _settle_loop(program: Program, node: Node, facts: Mapping[str, Fact]) -> tuple[list[Fact], list[Fact]]:
    """Widens the carried values' facts until a trip keeps them. Gives the body's inputs and outputs."""
    body, end = node.attrs["body"], 2 + node.attrs["carried"]
    followed = _loop_depth(body) < MAX_LOOPS_FOLLOWED
    carried = [Fact(facts[name].dtype, facts[name].shape if followed else None) for name in node.inputs[2:end]]
    while True:
        inputs = [Fact("int64", ()), Fact("bool", ()), *carried, *(facts[name] for name in node.inputs[end:])]
        outputs = _output_facts(program, body, inputs)
        widened = [either(*triple) for triple in zip(carried, outputs[1:], body.inputs[2:], strict=False)]
        if widened == carried:
            return inputs, outputs
        carried = widened


def _loop_outputs(program: Program, node: Node, facts: Mapping[str, Fact]) -> list[Fact]:
    inputs, outputs = _settle_loop(program, node, facts)
    end = 2 + node.attrs["carried"]
    carried = [
        either(settled, facts[name], _label(node, at))
        for at, (settled, name) in enumerate(zip(inputs[2:end], node.inputs[2:end], strict=True))
    ]
    counted = facts[node.inputs[0]].values if node.inputs[0] and not node.inputs[1] else None
    trips = named(
        counted if counted and counted[0] is not None and never_negative(counted[0]) else [None], _label(node, -1)
    )
    scanned = [Fact(fact.dtype, None if fact.shape is None else (*trips, *fact.shape)) for fact in outputs[end - 1 :]]
    return carried + scanned

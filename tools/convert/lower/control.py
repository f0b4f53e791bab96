"""If, Loop and Scan."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import onnx

from ..program import Graph
from ..shapes import MAX_LOOPS_FOLLOWED, Fact, either
from .call import Call, Items, Result, Slices, Tensor, UnsupportedError, Value, lowers
from .elementwise import ACTIVATIONS
from .scope import Scope

_KEEP_RANK = (
    *ACTIVATIONS,
    *("Abs", "Cast", "Clip", "Concat", "Dropout", "Exp", "Identity", "Log", "Neg", "Pad", "Slice", "Softmax", "Sqrt"),
)


def _rank_needed(call: Call, name: str) -> int | None:
    """The rank without which some node that depends on the value cannot run."""
    pending, seen = [name], {name}
    while pending:
        name = pending.pop()
        for node in call.scope.readers[name]:
            lists = {attribute.name: len(attribute.ints) for attribute in node.attribute}
            if node.input[0] != name:
                continue
            if node.op_type in ("LSTM", "GRU", "RNN"):
                return 3
            if "kernel_shape" in lists or "perm" in lists:
                return lists.get("perm") or lists["kernel_shape"] + 2
            if node.op_type in _KEEP_RANK and node.output[0] not in seen:
                seen.add(node.output[0])
                pending.append(node.output[0])
    return None


def _only_branch(call: Call, ranks: list[list[int | None]]) -> int | None:
    """The one branch whose outputs have the ranks that later nodes need."""
    for name, *pair in zip(call.node.output, *ranks, strict=True):
        if pair[0] != pair[1] and None not in pair and (needed := _rank_needed(call, str(name))) in pair:
            return pair.index(needed)
    return None


def _inlined(call: Call, branch: onnx.GraphProto) -> list[Value]:
    return call.scope.nested(inline=True).lower_graph(branch, {})


@lowers("If")
def _if(call: Call) -> list[Result]:
    b, condition = call.builder, call.input(0)
    branches = [call.attr("then_branch"), call.attr("else_branch")]
    known = b.array(condition)
    if known is not None:
        return [*_inlined(call, branches[0 if known.item() else 1])]
    scopes = [call.scope.nested() for _ in branches]
    results = [[s.tensor(value) for value in s.lower_graph(g, {})] for s, g in zip(scopes, branches, strict=True)]
    lowered = [scope.finish([], [t.name for t in tensors]) for scope, tensors in zip(scopes, results, strict=True)]
    ranks = [[scope.builder.fact(t.name).rank for t in tensors] for scope, tensors in zip(scopes, results, strict=True)]
    only = _only_branch(call, ranks)
    if only is not None:
        graph, captured = lowered[only]
        holds = b.unary("not", condition) if only else condition
        message = "the input's shape takes a branch of the model whose result the later layers cannot use"
        guarded = [b.add("require", [name, holds], message=message) for name in captured]
        if any(b.producer(name) for name in guarded):
            outputs = b.inline(Graph(captured, graph.outputs, graph.nodes), guarded)
            return [Tensor(name, tensor.dtype) for name, tensor in zip(outputs, results[only], strict=True)]
    arguments = list(dict.fromkeys(lowered[0][1] + lowered[1][1]))
    graphs = [Graph(list(arguments), graph.outputs, graph.nodes) for graph, _ in lowered]
    outputs = b.add_node("if", [condition, *arguments], {"then": graphs[0], "else": graphs[1]}, len(results[0]))
    return [Tensor(name, tensor.dtype) for name, tensor in zip(outputs, results[0], strict=True)]


# Lowers a body, given its scope, the trip, the condition and the carried values. Gives (condition, carried, scanned).
Body = Callable[[Scope, Tensor, Tensor, list[Value]], Sequence[Value]]


def _loop(call: Call, limits: list[str], initial: list[Value], lower_body: Body) -> list[Value]:
    """A sequence that gains one item on each trip becomes a scanned output."""
    b = call.builder
    lists = [at for at, value in enumerate(initial) if isinstance(value, Items) and not value.tensors]
    carried = {at: call.scope.tensor(value) for at, value in enumerate(initial) if at not in lists}
    followed = call.scope.loops_around < MAX_LOOPS_FOLLOWED
    facts = {at: Fact(b.fact(x.name).dtype, b.shape(x.name) if followed else None) for at, x in carried.items()}
    # The body is lowered for the shapes that it starts with, and again with less known if a trip changes them.
    while True:
        scope = call.scope.nested()
        scope.loops_around += 1
        trip, running = (Tensor(scope.new_input(Fact(kind, ())), np.dtype(kind)) for kind in ("int64", "bool"))
        inputs = {at: Tensor(scope.new_input(facts[at]), tensor.dtype) for at, tensor in carried.items()}
        arguments: list[Value] = [inputs.get(at) or Items([], continues=True) for at in range(len(initial))]
        condition, *results = lower_body(scope, trip, running, arguments)
        updated = {at: scope.tensor(results[at]).name for at in carried}
        widened = {
            at: either(facts[at], scope.builder.fact(updated[at]), f"{carried[at].name}@{at}@{b.label}")
            for at in carried
        }
        if widened == facts or call.scope.conversion.refusals:
            break
        facts = widened
    scanned = [_added_item(results[at]) for at in lists] + [scope.tensor(value) for value in results[len(initial) :]]
    graph, captured = scope.finish(
        [trip.name, running.name, *(tensor.name for tensor in inputs.values())],
        [scope.tensor(condition).name, *updated.values(), *(tensor.name for tensor in scanned)],
    )
    graph.inputs += captured
    names = b.add_node(
        "loop",
        [*limits, *(tensor.name for tensor in carried.values()), *captured],
        {"body": graph, "carried": len(carried)},
        len(carried) + len(scanned),
    )
    outputs = [Tensor(name, like.dtype) for name, like in zip(names, [*carried.values(), *scanned], strict=True)]
    finals: dict[int, Value] = dict(zip(carried, outputs, strict=False))
    finals |= {at: Slices(stack, 0, False) for at, stack in zip(lists, outputs[len(carried) :], strict=False)}
    return [*(finals[at] for at in range(len(initial))), *outputs[len(initial) :]]


def _added_item(sequence: Value) -> Tensor:
    if not isinstance(sequence, Items) or not sequence.continues or len(sequence.tensors) != 1:
        raise UnsupportedError("a sequence that a loop carries must start empty and gain one item on each trip")
    return sequence.tensors[0]


def _bind(graph: onnx.GraphProto, values: Sequence[Value]) -> dict[str, Value]:
    return {declared.name: value for declared, value in zip(graph.input, values, strict=True)}


@lowers("Loop")
def _onnx_loop(call: Call) -> list[Result]:
    body = call.attr("body")

    def lower_body(scope: Scope, trip: Tensor, running: Tensor, carried: list[Value]) -> list[Value]:
        return scope.lower_graph(body, _bind(body, [trip, running, *carried]))

    initial = [call.value(index) for index in range(2, len(call.node.input))]
    # ONNX Runtime and onnx's reference heed the body's condition even if the loop is given none.
    return [*_loop(call, [call.optional(0), call.optional(1) or call.builder.constant(True)], initial, lower_body)]


@lowers("Scan")
def _scan(call: Call) -> list[Result]:
    if call.version < 9:
        raise UnsupportedError("the batched form of opset 8 is not supported")
    b, body, scans = call.builder, call.attr("body"), call.attr("num_scan_inputs")
    states = len(call.node.input) - scans

    def settings(side: str, count: int) -> list[tuple[int, int]]:
        lists = (call.attr(f"scan_{side}_{name}", None) or [0] * count for name in ("axes", "directions"))
        return list(zip(*lists, strict=True))

    sequences = []
    for index, (axis, backward) in enumerate(settings("input", scans), states):
        x = call.move_axis(call.input(index), axis, 0)
        sequences.append(Tensor(b.reverse(x, 0) if backward else x, call.dtype(index)))

    def lower_body(scope: Scope, trip: Tensor, _: Tensor, carried: list[Value]) -> list[Value]:
        scope.builder.facts.update((x.name, b.fact(x.name)) for x in sequences)
        steps = [Tensor(scope.builder.gather(x.name, trip.name, 0), x.dtype) for x in sequences]
        return [np.array(True), *scope.lower_graph(body, _bind(body, [*carried, *steps]))]

    trips = b.reshape(b.size(sequences[0].name, 0), [])
    for other in sequences[1:]:
        agrees = b.binary("equal", b.size(other.name, 0), trips)
        other.name = b.add("require", [other.name, agrees], message="the sequences of a Scan must be of one length")
    outputs = _loop(call, [trips, ""], [call.value(index) for index in range(states)], lower_body)
    for index, (axis, backward) in enumerate(settings("output", len(outputs) - states), states):
        y = call.scope.tensor(outputs[index])
        outputs[index] = Tensor(call.move_axis(b.reverse(y.name, 0) if backward else y.name, 0, axis), y.dtype)
    return [*outputs]

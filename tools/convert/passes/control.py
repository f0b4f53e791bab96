"""Inlines an `if` whose condition is known, and passes no more values in and out of nested graphs than they need."""

from dataclasses import replace

from ..editor import Editor, Pass, Replacement, paired
from ..program import Graph, Node
from ..prune import prune_graph

PASS = Pass("control flow")


def _edited(graph: Graph, inputs: list[str], outputs: list[str], names: dict[str, str]) -> Graph:
    edited = Graph(inputs, outputs, [replace(node) for node in graph.nodes])
    edited.rename(names)
    prune_graph(edited)
    return edited


def _reads(graph: Graph) -> set[str]:
    return {name for node in graph.nodes for name in node.inputs}.union(graph.outputs)


def _share(editor: Editor, arguments: list[str], parameters: list[str]) -> dict[str, str]:
    """What each parameter can be read as: the constant that it is given, or the first that is given the same value."""
    first: dict[str, str] = {}
    return {
        parameter: first.setdefault(argument, parameter) if editor.array(argument) is None else argument
        for argument, parameter in zip(arguments, parameters, strict=True)
    }


@PASS.on("if")
def _if(editor: Editor, node: Node) -> Replacement:
    condition, arguments = editor.array(node.inputs[0]), node.inputs[1:]
    if condition is not None and condition.size == 1:
        return paired(node, editor.inline(node.attrs["then" if condition.item() else "else"], arguments))
    kept = [at for at, name in enumerate(node.outputs) if name and editor.readers(name)]
    branches = {
        name: _edited(graph, graph.inputs, [graph.outputs[at] for at in kept], _share(editor, arguments, graph.inputs))
        for name, graph in node.attrs.items()
    }
    reads = [(graph.inputs, _reads(graph)) for graph in branches.values()]
    needed = [at for at in range(len(arguments)) if any(inputs[at] in read for inputs, read in reads)]
    if len(kept) == len(node.outputs) and len(needed) == len(arguments):
        return None
    for graph in branches.values():
        graph.inputs = [graph.inputs[at] for at in needed]
    outputs = editor.add_node("if", [node.inputs[0], *(arguments[at] for at in needed)], branches, len(kept))
    return dict(zip((node.outputs[at] for at in kept), outputs, strict=True))


def _needed_carried(body: Graph, roots: list[str], carried: list[int]) -> list[int]:
    """The carried values on which these values of the body depend, on this trip or a later one."""
    sources = {name: node.inputs for node in body.nodes for name in node.outputs if name}
    sources |= {body.inputs[2 + at]: [body.outputs[1 + at]] for at in carried}
    seen, pending = set(), list(roots)
    while pending:
        name = pending.pop()
        if name not in seen:
            seen.add(name)
            pending += sources.get(name, [])
    return [at for at in carried if body.inputs[2 + at] in seen]


@PASS.on("loop")
def _counted_loop(editor: Editor, node: Node) -> Replacement:
    """A condition that starts true and stays true is no condition."""
    body = node.attrs["body"]
    stays = body.outputs[0] == body.inputs[1] or _is_true(editor, body.outputs[0])
    return (
        paired(node, editor.remake(node, {1: ""}))
        if node.inputs[0] and _is_true(editor, node.inputs[1]) and stays
        else None
    )


def _is_true(editor: Editor, name: str) -> bool:
    return editor.array(name) is not None and editor.fact(name).values == (1,)


@PASS.on("loop")
def _loop(editor: Editor, node: Node) -> Replacement:
    body, count = node.attrs["body"], node.attrs["carried"]
    arguments, parameters, results = node.inputs[2:], body.inputs[2:], body.outputs[1:]
    outside = dict(zip(parameters[count:], arguments[count:], strict=True))
    fixed = [
        at
        for at in range(count)
        if results[at] == parameters[at]
        or outside.get(results[at]) == arguments[at]
        or (results[at] == arguments[at] and editor.array(arguments[at]) is not None)
    ]
    read = [at for at, name in enumerate(node.outputs) if name and editor.readers(name) and at not in fixed]
    roots = [body.outputs[0], *(parameters[at] if at < count else results[at] for at in read)]
    carried = _needed_carried(body, roots, [at for at in range(count) if at not in fixed])
    kept = carried + [at for at in read if at >= count]
    captured = [*range(count, len(arguments)), *fixed]
    names = _share(editor, [arguments[at] for at in captured], [parameters[at] for at in captured])
    edited = _edited(body, [], [body.outputs[0], *(results[at] for at in kept)], names)
    reads = _reads(edited)
    passed = carried + [at for at in captured if parameters[at] in reads]
    if len(passed) == len(arguments) and len(kept) == len(results):
        return None
    unchanged = {node.outputs[at]: arguments[at] for at in fixed}
    if not kept:
        return unchanged
    edited.inputs = [*body.inputs[:2], *(parameters[at] for at in passed)]
    inputs = [*node.inputs[:2], *(arguments[at] for at in passed)]
    outputs = editor.add_node("loop", inputs, {"body": edited, "carried": len(carried)}, len(kept))
    return unchanged | dict(zip((node.outputs[at] for at in kept), outputs, strict=True))

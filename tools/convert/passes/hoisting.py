"""Computes once, before a loop, what is the same on each trip, such as an attentive decoder's keys."""

from dataclasses import replace

from ..editor import Editor, Pass, Replacement, paired
from ..program import Graph, Node

PASS = Pass("loop invariants")
# These refuse some values, which must not matter to a loop that makes no trips.
_CHECKING = (
    "gather",
    "gather_elements",
    "gather_nd",
    "scatter_elements",
    "scatter_nd",
    "require",
    "top_k",
    "loop",
    "if",
)


@PASS.on("loop")
def _hoist(editor: Editor, node: Node) -> Replacement:
    body, first_captured = node.attrs["body"], 2 + node.attrs["carried"]
    varying = set(body.inputs[:first_captured])
    before, inside = [], []
    for inner in body.nodes:
        if inner.op in _CHECKING or not varying.isdisjoint(inner.inputs):
            varying.update(filter(None, inner.outputs))
            inside.append(replace(inner))
        else:
            before.append(inner)
    if not before:
        return None
    hoisted = [name for inner in before for name in inner.outputs if name]
    arguments = editor.inline(Graph(body.inputs[first_captured:], hoisted, before), node.inputs[first_captured:])
    attrs = node.attrs | {"body": Graph(body.inputs + hoisted, list(body.outputs), inside)}
    return paired(node, editor.add_node("loop", node.inputs + arguments, attrs, len(node.outputs)))

"""Folds a small embedding table into the projection of the recurrent layer that reads it."""

from ..editor import Editor, Pass, Replacement, paired
from ..evaluate import evaluate
from ..program import Graph, Node

PASS = Pass("embedding lookups")
# The projected table may be twice as large as what it replaces, or have this many elements.
_ALWAYS_SMALL = 1 << 17


@PASS.on("recurrent")
def _embedded(editor: Editor, node: Node) -> Replacement:
    gather = editor.producer(node.inputs[0], "gather")
    if not gather or gather.attrs["axis"] not in (0, -2) or "feed" in node.attrs:
        return None
    table, w, bias = editor.array(gather.inputs[0]), editor.array(node.inputs[1]), node.input(3)
    if table is None or w is None or (bias and editor.array(bias) is None) or table.shape[1:] != w.shape[2:]:
        return None
    if not table.size or len(table) * w.shape[0] * w.shape[1] > max(2 * (table.size + w.size), _ALWAYS_SMALL):
        return None
    inputs = [gather.inputs[0], editor.reshape(node.inputs[1], [-1, w.shape[2]]), bias and editor.reshape(bias, [-1])]
    name = editor.program.fresh_name()
    (projected,) = evaluate(editor.program, Graph([], [name], [Node("dense", inputs, [name])]), {})
    return paired(node, editor.remake(node, {0: gather.inputs[1], 1: editor.constant(projected), 3: ""}, feed="lookup"))

"""Keras adds a table's size to negative ids before it looks them up. `gather` takes them as they are."""

from __future__ import annotations

from ..editor import Editor, Pass, Replacement
from ..program import Node
from .matching import with_constant

PASS = Pass("negative indices")


def _source(editor: Editor, name: str, op: str, fn: str | None = None) -> str:
    node = editor.producer(name, op, fn)
    return node.inputs[0] if node else ""


def _choices(editor: Editor, name: str) -> list[list[str]]:
    """Each reading of the value as where(condition, a, b). TensorFlow's exporter writes that as two products."""
    where, total = editor.producer(name, "where"), editor.producer(name, "binary", "add")
    if where or not total:
        return [where.inputs] if where else []
    products = [editor.producer(term, "binary", "mul") for term in total.inputs]
    terms = [
        (_source(editor, mask, "cast"), value)
        for node in products
        if node
        for mask, value in (node.inputs, node.inputs[::-1])
    ]
    return [[yes, a, b] for yes, a in terms for no, b in terms if yes and _source(editor, no, "unary", "not") == yes]


@PASS.on("gather")
def _wrapped(editor: Editor, node: Node) -> Replacement:
    table = editor.shape(node.inputs[0]) if editor.shape(node.outputs[0]) else None
    for condition, raised, ids in _choices(editor, node.inputs[1]) if table else ():
        less, addition = editor.producer(condition, "binary", "less"), editor.producer(raised, "binary", "add")
        operands = with_constant(editor, addition) if addition else None
        if not table or not less or not operands or editor.shape(ids) != editor.shape(node.inputs[1]):
            continue
        cast, zero = editor.producer(less.inputs[0], "cast"), editor.array(less.inputs[1])
        compared = cast.inputs[0] if cast and cast.attrs["to"] == "float32" else less.inputs[0]
        by_size = editor.fact(operands[1]).values == (table[node.attrs["axis"]],)
        if compared == operands[0] == ids and zero is not None and not zero.any() and by_size:
            return editor.remake(node, {1: ids})[0]
    return None

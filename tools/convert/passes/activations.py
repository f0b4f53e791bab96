"""Applies an activation in the kernel that produces its input, while that is still in cache."""

from ..editor import Editor, Pass, Replacement
from ..fold import RESHAPES
from ..program import Node
from .matching import LAYERS, is_plain

PASS = Pass("activations")


def _takes_activation(node: Node | None) -> bool:
    return node is not None and node.op in (*LAYERS, "binary", "normalise") and "activation" not in node.attrs


@PASS.on("binary")
def _uniform_prelu(editor: Editor, node: Node) -> Replacement:
    x, slopes = node.inputs[0], editor.array(node.inputs[1])
    if not is_plain(node, "prelu") or slopes is None or not slopes.size or (slopes != slopes.flat[0]).any():
        return None
    slope = editor.scalar(editor.constant(slopes.flat[0]))
    return (
        None
        if slope is None or editor.shape(x) != editor.shape(node.outputs[0])
        else editor.unary("leaky_relu", x, slope)
    )


@PASS.on("unary")
def _into_producer(editor: Editor, node: Node) -> Replacement:
    producer = editor.private_producer(node.inputs[0])
    if producer is None or editor.fact(node.outputs[0]).dtype != "float32":
        return None
    if producer.op in (*RESHAPES, "transpose") and _takes_activation(editor.private_producer(producer.inputs[0])):
        return editor.remake(producer, {0: editor.remake(node, {0: producer.inputs[0]})[0]})[0]
    return editor.remake(producer, activation=node.attrs)[0] if _takes_activation(producer) else None

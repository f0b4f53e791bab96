"""Takes the computing of shapes out of the graph, where the analysis knows the result."""

from ..editor import Editor, Pass, Replacement
from ..program import Node
from ..shapes.sizes import product
from .matching import shape_constant

PASS = Pass("shape arithmetic")


@PASS.on("reshape")
def _constant_target(editor: Editor, node: Node) -> Replacement:
    x, target = node.inputs
    shape, wanted = editor.shape(x), editor.shape(node.outputs[0])
    if editor.array(target) is not None or shape is None or wanted is None or 0 in wanted:
        return None
    values = editor.fact(target).values or (None,)
    if None in values:
        return None
    sizes = shape_constant(shape, wanted)
    # Otherwise a -1 would accept sizes that the source refuses.
    if sizes is not None and (-1 in values or product(shape) == product(wanted)):
        return editor.reshape(x, sizes)
    # A size that is 0 because the input is empty does not mean "copy this axis", and leaves a -1 undecided.
    rest = wanted[values.index(-1)] if -1 in values else -1
    if 0 in values or not isinstance(rest, int) or (node.attrs.get("allow_zero") and rest < 0):
        return None
    return editor.reshape(x, editor.binary("add", target, editor.integers([(rest + 1) * (n == -1) for n in values])))


@PASS.on("shape")
def _before_transpose(editor: Editor, node: Node) -> Replacement:
    """A transpose that is read for its shape could not be cancelled."""
    transpose = editor.producer(node.inputs[0], "transpose")
    if transpose is None:
        return None
    axes = transpose.attrs["perm"][node.attrs.get("start") : node.attrs.get("end")]
    return editor.gather(editor.sizes(transpose.inputs[0]), editor.integers(axes), 0)


@PASS.on("gather", "slice", "concat", "unsqueeze", "reshape", "reduce")
def _run_of_sizes(editor: Editor, node: Node) -> Replacement:
    """One `shape` node can give any run of a tensor's sizes."""
    fact = editor.fact(node.outputs[0])
    if fact.rank != 1 or not fact.values or None in fact.values:
        return None
    origin = editor.producer(node.inputs[0])
    for _ in range(8):
        if origin and origin.op != "shape" and editor.fact(origin.inputs[0]).values:
            origin = editor.producer(origin.inputs[0])
    shape = editor.shape(origin.inputs[0]) if origin and origin.op == "shape" else None
    for start in range(len(shape or ())):
        end = start + len(fact.values)
        if origin and shape and shape[start:end] == fact.values:
            return editor.sizes(origin.inputs[0], start or None, end if end < len(shape) else None)
    return None

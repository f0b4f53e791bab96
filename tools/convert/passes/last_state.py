"""Reads a direction's last output from the layer's final state, so that Y need not be written at all."""

from __future__ import annotations

from ..editor import Editor, Pass, Replacement
from ..program import Node
from .matching import Pick, pick_of
from .recurrent_layout import layer_of

PASS = Pass("last states")
ONE_STEP = Pass("single steps")


def _ends_in_final_state(layer: Node) -> bool:
    """Y is zero in a row's padding, and at masked steps unless it repeats the previous output."""
    masked = layer.input(8) and (layer.attrs.get("masked_output") != "previous" or layer.input(5))
    return not (masked or layer.input(4) or layer.input(9) or layer.input(10))


@PASS.on("squeeze", "gather")
def _last_step(editor: Editor, node: Node) -> Replacement:
    # Walks back to the layer, noting where each axis of the value comes from and the positions that are picked.
    name = node.outputs[0]
    steps: list[tuple[Pick | None, Node | None]] = []
    while (layer := layer_of(editor, name)) is None:
        pick, transpose = pick_of(editor, name), editor.producer(name, "transpose")
        if len(steps) > 4 or not (pick or transpose):
            return None
        steps.append((pick, transpose))
        name = pick.source if pick else transpose.inputs[0] if transpose else ""
    letters, picked = [*layer.attrs["y_layout"], "h"], {}
    for pick, transpose in reversed(steps):
        if pick:
            picked[letters.pop(pick.axis)] = pick.position
        elif transpose and len(transpose.attrs["perm"]) == len(letters):
            letters = [letters[axis] for axis in transpose.attrs["perm"]]
    both = layer.attrs["direction"] == "bidirectional"
    if letters != ["b", "h"] or (both and "d" not in picked) or not _ends_in_final_state(layer):
        return None
    direction = picked.get("d", 0) % (1 + both)
    count = (editor.shape(name) or ())[layer.attrs["y_layout"].index("t")]
    backward = direction == 1 or layer.attrs["direction"] == "reverse"
    if picked["t"] not in ([0] if backward else [-1, count - 1 if isinstance(count, int) else -1]):
        return None
    return editor.gather(layer.outputs[1], direction, 0)


@ONE_STEP.on("gather")
def _one_step(editor: Editor, node: Node) -> Replacement:
    """PyTorch classifiers read `y[:, -1]`, for which the backward direction needs a single step."""
    layer, pick = layer_of(editor, node.inputs[0]), pick_of(editor, node.outputs[0])
    if not layer or not pick or not editor.is_private(pick.source) or pick.axis != layer.attrs["y_layout"].index("t"):
        return None
    steps = (editor.shape(pick.source) or ())[pick.axis]
    last = pick.position in (-1, steps - 1 if isinstance(steps, int) else -1)
    if layer.input(10) or steps == 1 or not (last or pick.position == 0):
        return None
    end = editor.size(layer.inputs[0], int(bool(layer.attrs.get("batch_first")))) if last else editor.integers([1])
    y, *states = editor.remake(layer, {10: editor.binary("sub", end, editor.integers([1, 0]))})
    return {node.outputs[0]: editor.squeeze(y, [pick.axis]), **dict(zip(layer.outputs[1:], states, strict=True))}

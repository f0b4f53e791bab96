"""Gives a lifted cell the input projection that its exporter computed for the whole sequence, outside the steps."""

from __future__ import annotations

import numpy as np

from ..editor import Editor, Pass, Replacement, paired
from ..passes.matching import with_constant
from ..program import Node
from .layer import BIAS, W, X

PROJECTIONS = Pass("input projections joined to their cells")


@PROJECTIONS.on("recurrent")
def _absorb(editor: Editor, node: Node) -> Replacement:
    w, bias = editor.array(node.input(W)), editor.array(node.input(BIAS))
    # A w that only picks columns is the mark of a projection done earlier.
    if w is None or bias is None or len(w) != 1 or (np.count_nonzero(w[0], axis=1) != 1).any():
        return None
    transposed = editor.producer(node.inputs[X], "transpose")
    if transposed and transposed.attrs["perm"] != [1, 0, 2]:
        return None
    projected = (transposed or node).inputs[0]
    shifted = editor.producer(projected, "binary", "add")
    projected, shift = (with_constant(editor, shifted) if shifted else None) or (projected, editor.constant(0.0))
    dense, offset = editor.producer(projected, "dense"), editor.program.constants[shift]
    matrix = editor.array(dense.inputs[1]) if dense else None
    if not dense or matrix is None or editor.fact(projected).rank != 3 or offset.shape[:-1] not in ((), (1,), (1, 1)):
        return None
    if dense.input(2) or "activation" in dense.attrs or len(matrix) != w.shape[2]:
        return None
    picked = np.abs(w[0]).argmax(axis=1)
    scales = w[0, np.arange(len(picked)), picked]
    changed = {
        X: editor.transpose(dense.inputs[0], [1, 0, 2]) if transposed else dense.inputs[0],
        W: editor.constant((scales[:, None] * matrix[picked])[None]),
        BIAS: editor.constant(bias + scales * np.broadcast_to(offset.reshape(-1), len(matrix))[picked]),
    }
    return paired(node, editor.remake(node, changed))

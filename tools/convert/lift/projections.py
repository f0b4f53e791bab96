"""Gives a lifted cell back the input projection that its exporter computed for the whole sequence, outside the steps."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from ..editor import Editor, Pass, Replacement, paired
from ..program import Node
from .cells import affine_map
from .layer import BIAS, W, X
from .terms import NotACellError, Projection
from .tracer import Tracer
from .values import width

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
    with suppress(NotACellError):
        terms = Tracer(editor).linear(projected)
        (projection,) = terms.factors() if len(terms.factors()) == 1 else (None,)
        if isinstance(projection, Projection):
            matrices, offset = affine_map(terms, width(editor, projected), {})
            ((x, matrix),) = matrices.items()
            if (editor.shape(x) or ())[:-1] != (editor.shape(projected) or ())[:-1]:
                return None
            picked = np.abs(w[0]).argmax(axis=1)
            scales = w[0, np.arange(len(picked)), picked]
            changed = {
                X: editor.transpose(x, [1, 0, 2]) if transposed else x,
                W: editor.constant((scales[:, None] * matrix[picked])[None]),
                BIAS: editor.constant(bias + scales * offset[picked]),
            }
            return paired(node, editor.remake(node, changed))
    return None

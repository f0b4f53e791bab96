"""Constant folding. The core does the computing."""

import math
from dataclasses import replace

import numpy as np

import brnn_rt

from .evaluate import evaluate
from .program import Array, Graph, Node, Program
from .shapes import Fact, static

# A result may have this many elements more than its inputs. A larger one is computed when the model runs.
_MAX_GROWTH = 1 << 16
RESHAPES = ("reshape", "squeeze", "unsqueeze")

# A constant, and the spacing of its values if it has one.
Folded = tuple[Array, Array | None]


def fold(program: Program, node: Node, facts: list[Fact]) -> list[Folded] | None:
    """The node's outputs, if they can be had now."""
    shape = static(facts[0].shape)
    if len(node.outputs) == 1 and shape is not None and facts[0].integers is not None:
        return [(np.array(facts[0].integers, facts[0].dtype).reshape(shape), None)]
    inputs = {name for name in node.inputs if name}
    if node.subgraphs() or not inputs <= program.constants.keys():
        return None
    if node.op in (*RESHAPES, "transpose") and shape is not None:
        return _view(program, node, shape)
    allowed = sum(program.constants[name].size for name in inputs) + _MAX_GROWTH
    if shape is not None and math.prod(shape) > allowed:
        return None
    alone = replace(node, outputs=[name or program.fresh_name() for name in node.outputs])
    try:
        arrays = evaluate(program, Graph([], alone.outputs, [alone]), {}, brnn_rt.Limits(max_tensor_bytes=allowed * 8))
    except (brnn_rt.InputError, brnn_rt.ModelError):
        # The node may lie in a branch that is never taken. If not, loading or running the model reports it.
        return None
    program.folding_budget -= sum(array.nbytes for array in arrays)
    if program.folding_budget < 0:
        raise brnn_rt.ModelError(f"folding constants passes the limit max_folded_bytes at node {node.name!r}")
    return [(array, None) for array in arrays]


def _view(program: Program, node: Node, shape: tuple[int, ...]) -> list[Folded] | None:
    """Weights pass through several of these nodes, and a view of them saves as many copies."""
    array, spacing = program.constants[node.inputs[0]], program.spacings.get(node.inputs[0])
    if array.size != math.prod(shape):
        return None

    def viewed(x: Array) -> Array:
        return x.transpose(node.attrs["perm"]) if node.op == "transpose" else x.reshape(shape)

    return [(viewed(array), None if spacing is None else viewed(spacing))]

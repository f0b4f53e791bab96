"""Stores weights as int16 or int8, with one scale for each row."""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from brnn_rt import _core

from .program import Array, Node, Program

PRECISIONS = ("fp32", "int16", "int8")
# Smaller tables stay float, as they do when a model is quantised at load.
_LARGE_TABLE = 1 << 18
# A narrower layer spends more on quantising its input than it saves, and has too few terms for errors to cancel.
_MIN_ROW_LENGTH, _MIN_ROWS = 48, 16


def mark_float_layers(program: Program) -> None:
    """Marks the layers that stay float at any precision, whether it is chosen now or at load."""
    for graph in program.graph.walk():
        for node in graph.nodes:
            weights = program.constants.get(node.input(1)) if node.op in ("dense", "conv") else None
            if weights is not None and weights.ndim == 2:
                rows, length = weights.shape
                if rows < _MIN_ROWS or length < _MIN_ROW_LENGTH or node.attrs.get("groups", 1) > 1:
                    node.attrs["keep_float"] = True


def quantise(program: Program, precision: str) -> None:
    """With fp32, only the layers that the source had quantised are, so that they run on the int8 kernels."""
    uses: dict[str, list[tuple[Node, int]]] = defaultdict(list)
    for node in {id(node): node for graph in program.graphs() for node in graph.nodes}.values():
        for index in _weight_inputs(program, node):
            name = node.inputs[index]
            if name in (program.spacings if precision == "fp32" else program.constants):
                uses[name].append((node, index))
    program.precision = "int8" if precision == "fp32" and uses else precision
    for name, readers in uses.items():
        weights = program.constants[name]
        if weights.dtype == np.float32 and weights.size and np.isfinite(weights).all():
            # Under a new name, as other nodes may read the same constant and need it exact.
            stored = program.fresh_name()
            program.constants[stored], program.scales[stored] = _integers(program, name)
            for node, index in readers:
                node.inputs[index] = stored


def _weight_inputs(program: Program, node: Node) -> list[int]:
    def is_large_table(name: str) -> bool:
        table = program.constants.get(name)
        return table is not None and table.ndim == 2 and table.size >= _LARGE_TABLE and table.shape[1] >= 16

    if node.attrs.get("keep_float"):
        return []
    if node.op == "recurrent":
        exact = not node.inputs[1] or (node.attrs.get("feed") == "lookup" and not is_large_table(node.inputs[1]))
        return [2] if exact else [1, 2]
    if node.op == "gather":
        return [0] if node.attrs["axis"] == 0 and is_large_table(node.inputs[0]) else []
    return [1] if node.op in ("dense", "conv") else []


def _integers(program: Program, name: str) -> tuple[Array, Array]:
    weights, spacing = program.constants[name], program.spacings.get(name)
    if program.precision == "int8" and spacing is not None:
        scales = spacing[..., :1]
        if (scales > 0).all() and (spacing.strides[-1] == 0 or (spacing == scales).all()):
            values = np.rint(weights / scales)
            if values.min() >= -128 and values.max() <= 127:
                return values.astype(np.int8), np.ascontiguousarray(scales[..., 0])
    return _core.quantise(weights, program.precision)

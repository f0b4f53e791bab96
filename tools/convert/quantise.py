"""Stores weights as int16 or int8, with one scale for each row."""

from __future__ import annotations

import math
from collections import defaultdict

import numpy as np

from brnn_rt import _core

from .program import Array, Node, Program

PRECISIONS = ("fp32", "int16", "int8")
# Smaller tables stay float, as they do when a model is quantised at load.
_LARGE_TABLE = 1 << 18
# A narrower layer spends more on quantising its input than it saves, and has too few terms for errors to cancel.
_MIN_ROW_LENGTH, _MIN_ROWS = 48, 16
_KEEP_SCALE = {"reshape", "squeeze", "unsqueeze", "transpose", "slice", "pad", "pool"}


def mark_float_layers(program: Program) -> None:
    """Marks the layers that stay float at any precision, whether it is chosen now or at load."""
    for graph in program.graph.walk():
        spectra: set[str] = set()
        for node in graph.nodes:
            weights = program.constants.get(node.input(1)) if node.op in ("dense", "conv") else None
            if weights is not None and weights.ndim == 2:
                rows, length = weights.shape
                if rows < _MIN_ROWS or length < _MIN_ROW_LENGTH or node.attrs.get("groups", 1) > 1:
                    node.attrs["keep_float"] = True
                elif _is_filter_bank(node, length) or node.inputs[0] in spectra:
                    # The quiet bands would drown in the loud ones' rounding.
                    node.attrs["sensitive"] = True
            if _takes_magnitudes(node) or (node.op in _KEEP_SCALE and spectra.intersection(node.inputs)):
                spectra.update(node.outputs)


def _is_filter_bank(node: Node, row_length: int) -> bool:
    return node.op == "conv" and row_length == math.prod(node.attrs["kernel"])


def _takes_magnitudes(node: Node) -> bool:
    function = node.attrs if node.op == "unary" else node.attrs.get("activation", {})
    return function.get("fn") in ("sqrt", "square", "abs")


def quantise(program: Program, precision: str) -> None:
    """With fp32, only the layers that the source had quantised are, so that they run on the int8 kernels."""
    uses: dict[tuple[str, str], list[tuple[Node, int]]] = defaultdict(list)
    for node in {id(node): node for graph in program.graphs() for node in graph.nodes}.values():
        for index in _weight_inputs(program, node):
            name = node.inputs[index]
            layer_precision = _layer_precision(node, "int8" if precision == "fp32" else precision)
            if layer_precision != "fp32" and name in (program.spacings if precision == "fp32" else program.constants):
                uses[name, layer_precision].append((node, index))
    program.precision = "int8" if precision == "fp32" and uses else precision
    for (name, layer_precision), readers in uses.items():
        weights = program.constants[name]
        if weights.dtype == np.float32 and weights.size and np.isfinite(weights).all():
            # Under a new name, as other nodes may read the same constant and need it exact.
            stored = program.fresh_name()
            program.constants[stored], program.scales[stored] = _integers(program, name, layer_precision)
            for node, index in readers:
                node.inputs[index] = stored


def _layer_precision(node: Node, precision: str) -> str:
    if node.attrs.get("keep_float"):
        return "fp32"
    return PRECISIONS[PRECISIONS.index(precision) - 1] if node.attrs.get("sensitive") else precision


def _weight_inputs(program: Program, node: Node) -> list[int]:
    def is_large_table(name: str) -> bool:
        table = program.constants.get(name)
        return table is not None and table.ndim == 2 and table.size >= _LARGE_TABLE and table.shape[1] >= 16

    if node.op == "recurrent":
        exact = not node.inputs[1] or (node.attrs.get("feed") == "lookup" and not is_large_table(node.inputs[1]))
        return [2] if exact else [1, 2]
    if node.op == "gather":
        return [0] if node.attrs["axis"] == 0 and is_large_table(node.inputs[0]) else []
    return [1] if node.op in ("dense", "conv") else []


def _integers(program: Program, name: str, precision: str) -> tuple[Array, Array]:
    """Rows that the source stored as integers keep them, if they fit."""
    weights, spacing = program.constants[name], program.spacings.get(name)
    if precision != "int8" or spacing is None or (spacing.strides[-1] and (spacing != spacing[..., :1]).any()):
        return _core.quantise(weights, precision)
    scales = spacing[..., 0].copy()
    with np.errstate(all="ignore"):
        steps = np.rint(weights / scales[..., None])
        too_wide = ~((steps.min(-1) >= -128) & (steps.max(-1) <= 127))
        values = steps.astype(np.int8)
    if too_wide.any():
        values[too_wide], scales[too_wide] = _core.quantise(weights[too_wide], precision)
    return values, scales

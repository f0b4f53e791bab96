"""Finds the inputs that a stream can fill in by itself."""

from __future__ import annotations

from .axes import ancestors, layers_along
from .grid import Kind
from .layer_rules import C0, H0, LENGTHS
from .trace import Trace

_OPAQUE = ("shape", "dense", "matmul", "conv", "recurrent")


def state_inputs(trace: Trace) -> list[int]:
    """Those that are the layers' initial states, as they are or in parts."""
    return _inputs_feeding(trace, [node.input(at) for node in layers_along(trace) for at in (H0, C0)], "f")


def lengths_inputs(trace: Trace) -> list[int]:
    """Those that the layers take for lengths, or that the steps' numbers are compared with to make a mask."""
    names = [node.input(LENGTHS) for node in layers_along(trace)]
    step_numbers: set[str] = set()
    for node in trace.graph.nodes:
        if node.attrs.get("fn") in ("less", "less_equal") and step_numbers.intersection(node.inputs):
            names += node.inputs
        elif (node.op == "range" and trace.spans.get(node.outputs[0])) or (
            node.op in ("cast", "unsqueeze", "reshape", "expand", "tile") and node.inputs[0] in step_numbers
        ):
            step_numbers.update(node.outputs)
    return _inputs_feeding(trace, names, "i")


def _inputs_feeding(trace: Trace, names: list[str], kind: str) -> list[int]:
    """The inputs without time, of one kind of number, from which these values are computed."""
    # What passes through a layer, such as a speaker's embedding, has a meaning of its own and no default.
    direct = [node for node in trace.graph.nodes if node.op not in _OPAQUE and trace.kind(node) is Kind.FIXED]
    read = {*names, *(name for node in ancestors(direct, names) for name in node.inputs)}
    return [
        index
        for index, name in enumerate(trace.graph.inputs)
        if name in read and trace.is_fixed(name) and trace.values[name].dtype.kind == kind
    ]

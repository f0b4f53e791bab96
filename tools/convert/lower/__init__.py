"""Turns ONNX's many operators into the core's few. Each module here registers a family of them."""

from __future__ import annotations

from contextlib import suppress

import numpy as np
import onnx

from ..builder import Builder
from ..limits import Limits
from ..program import MADE_UP, Graph, Port, Program
from ..shapes import port_fact
from ..source import SourceModel, text
from . import (  # noqa: F401
    control,
    defined,
    einsum,
    elementwise,
    fourier,
    indexing,
    layout,
    normalisation,
    optimised,
    products,
    quantised,
    recurrent,
    reducing,
    resize,
    sequences,
    windows,
)
from .call import LOWERINGS, AlreadyRefusedError, Tensor, UnsupportedError, Value, check_dtype, numpy_dtype
from .scope import OLDEST_OPSET, Conversion, Scope, nested_graphs, opset_versions

_MAX_RANK = 8


def supported_operators() -> list[str]:
    return sorted(LOWERINGS)


def lower(source: SourceModel, limits: Limits, narrow_float64: bool) -> Program:
    model, graph = source.model, source.model.graph
    opsets = opset_versions(model.opset_import)
    if not 1 <= opsets.get("", 0) <= onnx.defs.onnx_opset_version():
        supported = f"{OLDEST_OPSET} to {onnx.defs.onnx_opset_version()}"
        raise source.error(f"its opset is {opsets.get('', 'missing')}; opsets {supported} are supported")
    program = Program([], [], Graph([], [], []), {}, folding_budget=limits.max_folded_bytes)
    conversion = Conversion(source, program, limits, {(f.domain, f.name, f.overload): f for f in model.functions})
    _check_size(conversion)
    for tensor in graph.initializer:
        source.note_file(tensor)
    try:
        with suppress(AlreadyRefusedError):
            _lower_main_graph(Scope(conversion, Builder(program), opsets, None), graph)
    except UnsupportedError as error:
        conversion.refusals["The graph", str(error)] = {}
    if conversion.refusals:
        lines = [
            f"  {op}{' ' if names else ''}{', '.join(map(repr, names))}: {reason}"
            for (op, reason), names in conversion.refusals.items()
        ]
        raise source.error("\n".join(["cannot be converted:", *lines]))
    if conversion.has_float64_weights or any(port.dtype == "float64" for port in program.inputs + program.outputs):
        if not narrow_float64:
            remedy = "convert it with narrow_float64=True (--narrow-float64) to accept that"
            raise source.error(f"is a float64 model, and brnn_rt computes in float32; {remedy}")
        program.notes.append("The float64 model is computed in float32.")
    return program


def _lower_main_graph(scope: Scope, graph: onnx.GraphProto) -> None:
    program = scope.conversion.program
    weights = {tensor.name for tensor in graph.initializer}
    inputs: dict[str, Value] = {}
    names = []
    for declared in graph.input:
        if declared.name not in weights:
            port = _port(declared)
            if not port.name or declared.name in inputs:
                raise UnsupportedError(f"the input name {port.name!r} is empty or is used twice")
            names.append(program.fresh_name() if port.name.startswith(MADE_UP) else port.name)
            scope.builder.facts[names[-1]] = port_fact(port)
            inputs[declared.name] = Tensor(names[-1], np.dtype(port.dtype))
            program.inputs.append(port)
    outputs = [scope.tensor(value) for value in scope.lower_graph(graph, inputs)]
    program.outputs = [_port(declared, tensor) for declared, tensor in zip(graph.output, outputs, strict=True)]
    program.graph, _ = scope.finish(names, [tensor.name for tensor in outputs])
    program.graph.rename({new: old for new, old in scope.source_names().items() if old not in names})


def _port(declared: onnx.ValueInfoProto, computed: Tensor | None = None) -> Port:
    """An output's declared type may be missing or wrong, so the computed one counts."""
    name, tensor_type = text(declared.name), declared.type.tensor_type
    if computed is None and not declared.type.HasField("tensor_type"):
        raise UnsupportedError(f"input {name!r} is not a tensor")
    dtype = check_dtype(computed.dtype if computed else numpy_dtype(tensor_type.elem_type))
    if dtype.kind not in "biuf":
        raise UnsupportedError(f"{name!r} is {dtype.name}, which NumPy does not have")
    if len(tensor_type.shape.dim) > _MAX_RANK:
        raise UnsupportedError(f"{name!r} has more than {_MAX_RANK} axes")
    shape: list[int | str | None] = [
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else text(dim.dim_param) or None
        for dim in tensor_type.shape.dim
    ]
    return Port(name, dtype.name, shape if tensor_type.HasField("shape") else None)


def _check_size(conversion: Conversion) -> None:
    """Functions that call functions can stand for any number of nodes, so count before lowering any."""
    limits, measured = conversion.limits, dict[tuple[str, str, str], tuple[int, int]]()

    def measure(body: onnx.GraphProto | onnx.FunctionProto, depth: int) -> tuple[int, int]:
        count, height = len(body.node), 0
        for node in body.node if depth <= limits.max_graph_depth else ():
            sizes = [measure(graph, depth + 1) for graph in nested_graphs(node)]
            key = (node.domain, node.op_type, node.overload)
            if key in conversion.functions:
                sizes.append(
                    measured.get(key) or measured.setdefault(key, measure(conversion.functions[key], depth + 1))
                )
            for inner_count, inner_height in sizes:
                count, height = count + inner_count, max(height, inner_height + 1)
        if depth + height > limits.max_graph_depth:
            raise conversion.source.error(f"its nesting passes the limit max_graph_depth={limits.max_graph_depth}")
        if count > limits.max_nodes:
            raise conversion.source.error(f"passes the limit max_nodes={limits.max_nodes}")
        return count, height

    measure(conversion.source.model.graph, 1)

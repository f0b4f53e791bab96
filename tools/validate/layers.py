"""Compares a model's inner values with those of its ONNX source, to find where an error begins."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import onnx

from brnn_rt import Model

from ..arrays import Array, Arrays
from ..convert.evaluate import evaluate
from ..convert.program import Graph, Node
from ..convert.reader import deserialise
from .metrics import compare_arrays
from .references import OnnxReference
from .result import LayerError

_LAYERS = {"recurrent", "dense", "conv", "conv_transpose", "normalise", "pool", "matmul", "softmax", "gather", "loop"}
_ONNX_LAYERS = {"Conv", "ConvInteger", "ConvTranspose", "Gemm", "MatMul", "MatMulInteger", "LSTM", "GRU", "RNN", "Loop"}
# A layer can absorb about this many of the nodes after it: a bias, a normalisation, an activation, a merge.
_MOST_ABSORBED = 12
_TRIAL_VALUES = 4096


def layer_errors(model: Model, reference: OnnxReference, feeds: Arrays, bound: float) -> list[LayerError]:
    """The error after each node that has a counterpart in the source, in running order."""
    program = deserialise(model.to_bytes())
    source = _Source(reference.proto.graph)
    pairs = [(node, name, source.counterparts(node, name)) for node in program.graph.nodes for name in node.outputs]
    pairs = [pair for pair in pairs if pair[2]]
    names = [name for _, name, _ in pairs]
    if not names:
        return []
    program.precision = model.precision
    graph = Graph(program.graph.inputs, names, program.graph.nodes)
    inputs = {name: feeds[port.name].astype(port.dtype) for name, port in zip(graph.inputs, model.inputs, strict=True)}
    ours = dict(zip(names, evaluate(program, graph, inputs), strict=True))
    session = reference.exposing([name for _, _, counterparts in pairs for name in counterparts])
    theirs = session.run(reference.to_graph_names(feeds))

    errors: list[LayerError] = []
    later_is_right = False
    for node, name, counterparts in reversed(pairs):
        if ours[name].dtype.kind != "f":
            continue
        if counterparts == [name]:
            error, value = compare_arrays(name, ours[name], np.asarray(theirs[name])).rms_error, name
            later_is_right = error <= bound
        else:
            matches = [match for other in counterparts if (match := _nearest_layout(ours[name], theirs[other], other))]
            # A guess that is far off, though what follows is right, has found the wrong counterpart.
            if not matches or (later_is_right and min(matches)[0] > bound):
                continue
            error, value = min(matches)
        errors.append(LayerError(node.name, node.attrs.get("cell", node.op), value, error))
    return errors[::-1]


def first_diverging(layers: list[LayerError], bound: float) -> LayerError | None:
    """The first past the bound, or the start of the run of nearly as wrong ones that leads to it."""
    if not layers:
        return None
    worst = max(layer.rms_error for layer in layers)
    first = next(index for index, layer in enumerate(layers) if layer.rms_error > bound or layer.rms_error == worst)
    while first and layers[first - 1].rms_error > min(bound, worst) / 4:
        first -= 1
    return layers[first]


class _Source:
    def __init__(self, graph: onnx.GraphProto) -> None:
        self._values = {name for node in graph.node for name in node.output if name}
        self._nodes = {node.name: node for node in graph.node if node.name}
        self._readers: dict[str, list[onnx.NodeProto]] = defaultdict(list)
        for node in graph.node:
            for name in node.input:
                self._readers[name].append(node)

    def counterparts(self, node: Node, name: str) -> list[str]:
        """The value of the same name or, for a layer whose result is in another layout, those that it may stand for."""
        if name in self._values:
            return [name]
        if not name or node.op not in _LAYERS or node.name not in self._nodes:
            return []
        return list(itertools.islice(self._downstream(self._nodes[node.name]), _MOST_ABSORBED))

    def _downstream(self, start: onnx.NodeProto) -> Iterator[str]:
        pending = [start]
        for node in pending:
            for name in filter(None, node.output):
                yield name
                pending += [reader for reader in self._readers[name] if reader.op_type not in {*_ONNX_LAYERS, "Shape"}]


def _nearest_layout(ours: Array, theirs: object, name: str) -> tuple[float, str] | None:
    """The error under the order of axes that fits best."""
    if not isinstance(theirs, np.ndarray) or theirs.dtype.kind != "f" or theirs.size != ours.size:
        return None
    flat, theirs = ours.reshape(-1), theirs.squeeze()
    trial = np.linspace(0, flat.size - 1, min(flat.size, _TRIAL_VALUES)).astype(int)
    layouts = [theirs.transpose(order) for order in itertools.permutations(range(theirs.ndim))]
    best = min(layouts, key=lambda layout: compare_arrays(name, flat[trial], layout.flat[trial]).rms_error)
    return compare_arrays(name, flat, best.reshape(-1)).rms_error, name

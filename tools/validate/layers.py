"""Compares a model's inner values with those of its ONNX source, to find where an error begins."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import onnx

import brnn_rt
from brnn_rt import Model

from ..arrays import Array, Arrays
from ..convert.evaluate import load_graph
from ..convert.program import Graph, Node
from ..convert.reader import deserialise
from ..convert.shapes import core_dtype
from .metrics import MARGIN, compare_arrays
from .references import OnnxReference
from .result import LayerError

_LAYERS = {"recurrent", "dense", "conv", "conv_transpose", "normalise", "pool", "matmul", "softmax", "gather", "loop"}
_ONNX_LAYERS = {"Conv", "ConvInteger", "ConvTranspose", "Gemm", "MatMul", "MatMulInteger", "LSTM", "GRU", "RNN", "Loop"}
# A layer can absorb about this many of the nodes after it: a bias, a normalisation, an activation, a merge.
_MOST_ABSORBED = 12
_TRIAL_VALUES = 4096
# An error that float32's rounding can explain.
_ROUNDING = 1e-5


def layer_errors(model: Model, reference: OnnxReference, feeds: Arrays, bound: float) -> list[LayerError]:
    """The error after each node that has a counterpart in the source, in running order."""
    feeds = reference.to_graph_names(feeds)
    expected: dict[tuple[str, str], float] = {}
    wrong_guesses = set()
    # A guessed counterpart is the wrong one if it is far off in a fresh conversion, though what follows is right.
    is_later_right = True
    for layer, is_guess in reversed(_compare(reference.twin, reference, feeds) if reference.twin else []):
        expected[layer.node, layer.value] = layer.rms_error
        if not is_guess:
            is_later_right = layer.rms_error <= bound
        elif is_later_right and layer.rms_error > bound:
            wrong_guesses.add((layer.node, layer.op))
    return [
        replace(layer, expected_error=expected.get((layer.node, layer.value)))
        for layer, is_guess in _compare(model, reference, feeds)
        if not (is_guess and (layer.node, layer.op) in wrong_guesses)
    ]


def first_diverging(layers: list[LayerError], bound: float) -> LayerError | None:
    """The first that is clearly worse than in a fresh conversion. If that is as bad, the first past the bound."""

    def limit(layer: LayerError) -> float:
        return bound if layer.expected_error is None else max(MARGIN * layer.expected_error, _ROUNDING)

    unexpected = (layer for layer in layers if layer.rms_error > limit(layer))
    past_bound = (layer for layer in layers if layer.rms_error > bound)
    return next(itertools.chain(unexpected, past_bound), max(layers, key=lambda layer: layer.rms_error, default=None))


def _compare(model: Model, reference: OnnxReference, feeds: Arrays) -> list[tuple[LayerError, bool]]:
    """Each layer's error, and whether its counterpart was guessed."""
    program = deserialise(model.to_bytes())
    source = _Source(reference.proto.graph)
    pairs = [(node, name, source.counterparts(node, name)) for node in program.graph.nodes for name in node.outputs]
    pairs = [pair for pair in pairs if pair[2]]
    if not pairs:
        return []
    graph = Graph(program.graph.inputs, [name for _, name, _ in pairs], program.graph.nodes)
    opened = load_graph(program, graph, [core_dtype(port.dtype) for port in model.inputs])
    opened = brnn_rt.load(opened.to_bytes(), threads=1, precision=model.precision)
    ours = opened.run(dict(zip(graph.inputs, feeds.values(), strict=True))).values()
    theirs = reference.exposing([name for _, _, counterparts in pairs for name in counterparts]).run(feeds)

    layers = []
    for (node, name, counterparts), values in zip(pairs, ours, strict=True):
        is_guess = counterparts != [name]
        if is_guess:
            matches = [match for other in counterparts if (match := _nearest_layout(values, theirs[other], other))]
        else:
            matches = [(compare_arrays(name, values, np.asarray(theirs[name])).rms_error, name)]
        if matches and values.dtype.kind == "f":
            error, value = min(matches)
            layers.append((LayerError(node.name, node.attrs.get("cell", node.op), value, error), is_guess))
    return layers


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

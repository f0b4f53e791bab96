"""Runs a lifted part of a graph beside the part as written."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from itertools import compress

import numpy as np

import brnn_rt

from ..editor import Editor
from ..evaluate import load_graph
from ..program import Array, Graph
from ..prune import running_order
from ..shapes import Dim, Size
from ..shapes.sizes import product
from .layer import Sequence
from .terms import NotACellError
from .values import known_shape

_STEPS, _BATCH = 5, 3
# A wrong gate or direction is off by far more than this, and a stable cell's rounding by far less.
_TOLERANCE = 1e-4
_NUDGE, _SENSITIVITY = 1e-6, 100
_HUGE = 1e30
# A graph whose fixed sizes are larger than this is not checked, and so not lifted.
_MAX_ELEMENTS = 1 << 27
_INPUT_SCALE = 0.5


def agreeing(
    editor: Editor,
    replacements: Mapping[str, str],
    sequences: list[Sequence],
    others: Iterable[str],
    steps: int = _STEPS,
) -> dict[str, str]:
    """The replacements that give the old values when the `sequences` and `others` hold random data.

    The first sequence is a layer's input. `steps` is the length to try, unless the graph fixes one.
    """
    sources = {sequence.name for sequence in sequences} | set(others)
    graph = _graph_from(editor, sources - editor.program.constants.keys(), [*replacements, *replacements.values()])
    agreed = dict(replacements)
    try:
        sampler = _Sampler(editor, sequences, steps)
        feeds = {name: sampler.draw(name) for name in graph.inputs}
        # Between them, the two runs take each step of each row and skip it.
        flipped = {name: ~array for name, array in feeds.items() if array.dtype == bool and name in sources}
        model = load_graph(editor.program, graph, [editor.fact(name).dtype for name in graph.inputs])
        for trial in [feeds, feeds | flipped] if flipped else [feeds]:
            agreed = {name: agreed[name] for name in _agreeing(model, trial, list(replacements)) if name in agreed}
    except (brnn_rt.Error, NotACellError):
        return {}
    return agreed


def _agreeing(model: brnn_rt.Model, feeds: dict[str, Array], names: list[str]) -> list[str]:
    """The model gives the old value of each name, and then the new ones."""
    results = list(model.run(feeds).values())
    old, new = results[: len(names)], results[len(names) :]
    if all(map(_close, old, new, old)):
        return names
    nudged = {name: x * (1 + _NUDGE) if x.dtype == np.float32 else x for name, x in feeds.items()}
    return list(compress(names, map(_close, old, new, model.run(nudged).values())))


def _close(old: Array, new: Array, near: Array) -> bool:
    """A chaotic cell magnifies rounding without bound. `near`, from inputs off by a rounding error, shows how far."""
    if old.shape != new.shape:
        return False
    ordinary = (np.abs(old) < _HUGE) & (np.abs(near) < _HUGE)
    old, new, near = old[ordinary], new[ordinary], near[ordinary]
    bound = _TOLERANCE * np.abs(old).max(initial=1) + _SENSITIVITY * np.abs(near - old).max(initial=0)
    return np.allclose(new, old, rtol=0, atol=bound)


def _graph_from(editor: Editor, sources: set[str], outputs: list[str]) -> Graph:
    """The nodes between the sources and the outputs. Sizes become inputs too, since they come from further up."""

    def is_input(name: str) -> bool:
        values = editor.fact(name).values
        return name in sources or editor.producer(name) is None or (values is not None and None not in values)

    def reads(names: Iterable[str]) -> list[str]:
        return [name for name in names if name and name not in editor.program.constants]

    nodes = running_order(
        list(editor.nodes.values()),
        outputs,
        lambda node: [name for name in reads(node.inputs) if not is_input(name)],
        lambda node: node.outputs,
    )
    made = {name for node in nodes for name in node.outputs}
    needed = reads([*outputs, *(name for node in nodes for name in node.inputs)])
    return Graph([name for name in dict.fromkeys(needed) if name not in made], outputs, nodes)


class _Sampler:
    def __init__(self, editor: Editor, sequences: list[Sequence], steps: int) -> None:
        lengths = [sequence.length(editor) for sequence in sequences]
        self._editor = editor
        self._rng = np.random.default_rng(0)
        self._lengths = [length for length in lengths if isinstance(length, Size)]
        self._steps = next((length for length in lengths if isinstance(length, int)), steps)
        x, time_axis = sequences[0]
        shape = known_shape(editor, x)
        rows = shape[:-1] if editor.fact(x).dtype == "float32" else shape
        batch = product(dim for axis, dim in enumerate(rows) if axis != time_axis)
        self._batch = batch if isinstance(batch, int) else _BATCH

    def draw(self, name: str) -> Array:
        fact = self._editor.fact(name)
        shape = [self._size(dim) for dim in known_shape(self._editor, name)]
        if min(shape, default=1) < 1 or math.prod(shape) > _MAX_ELEMENTS:
            raise NotACellError
        if fact.values is not None and None not in fact.values:
            return np.array([self._size(dim) for dim in fact.values if dim is not None], fact.dtype).reshape(shape)
        if fact.dtype == "int64":
            # Lengths, or else ids that any table has.
            return (
                self._rng.integers(1, self._steps + 1, shape) if len(shape) == 1 else self._rng.integers(2, size=shape)
            )
        values = _INPUT_SCALE * self._rng.standard_normal(shape, np.float32)
        return np.asarray(values > 0 if fact.dtype == "bool" else values)

    def _size(self, dim: Dim) -> int:
        if isinstance(dim, int):
            return dim
        for length in self._lengths:
            if (length.symbols, length.factor) == (dim.symbols, dim.factor):
                return self._steps + dim.offset - length.offset
        return self._batch

"""Runs a graph on blank inputs, to see the shape of every value."""

from __future__ import annotations

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from math import prod

import numpy as np

import brnn_rt

from ..evaluate import load_graph
from ..program import Array, Graph, Node, Port, Program
from ..shapes import Fact, analyse, core_dtype

Shapes = tuple[tuple[int, ...], ...]
# An input's index, and one of its axes.
Axis = tuple[int, int]

LIMITS = brnn_rt.Limits(max_tensor_bytes=1 << 29, max_loop_trips=5000)
_USUAL_SIZES = (1, 2, 3, 4, 8, 16, 24, 28, 32, 40, 48, 60, 64, 80, 96, 128, 512, 2048, 16384)
_MAX_ATTEMPTS = 800
_SEARCH_COST = 1 << 22
_MAX_ELEMENTS = 1 << 25
# An axis that has changed no layer's steps by the time that the input is this large is not time.
_GROWTH_COST = 1 << 16
# Steps that come from padding do not count: the rules need a few real frames in every value.
_ENOUGH_STEPS = 5


@dataclass
class Probe:
    shapes: Shapes
    values: dict[str, Array]


def time_axis_of(node: Node) -> int:
    """The axis of a recurrent node's x along which it steps."""
    return 1 if node.attrs.get("batch_first") else 0


class Prober:
    def __init__(self, program: Program, graph: Graph) -> None:
        self.graph = graph
        self._program = program
        self._dtypes = [core_dtype(port.dtype) for port in program.inputs]
        facts = analyse(program, graph, [Fact(dtype) for dtype in self._dtypes])
        self._names = [name for node in graph.nodes for name in node.outputs if name]
        # Of floats only the shapes matter, and keeping them all would take much memory.
        self._measures = {name: program.fresh_name() for name in self._names if facts[name].dtype == "float32"}
        nodes = [
            each
            for node in graph.nodes
            for each in (node, *(Node("shape", [x], [self._measures[x]]) for x in node.outputs if x in self._measures))
        ]
        outputs = [self._measures.get(name, name) for name in self._names]
        self._model = load_graph(program, Graph(graph.inputs, outputs, nodes), self._dtypes, LIMITS)
        self._layers = [node for node in graph.nodes if node.op == "recurrent"]
        self.free_axes = _free_axes(program.inputs)

    def run(self, shapes: Shapes) -> Probe | None:
        """None if the graph does not run at these shapes."""
        if sum(map(prod, shapes)) > _MAX_ELEMENTS:
            return None
        # 1 is a valid token id, length and divisor. Streams make the same inputs.
        feeds = {
            name: np.ones(shape, dtype)
            for name, shape, dtype in zip(self.graph.inputs, shapes, self._dtypes, strict=True)
        }
        try:
            results = self._model.run(feeds).values()
        except brnn_rt.InputError:
            return None
        values = {
            name: np.broadcast_to(np.float32(0), result) if name in self._measures else result
            for name, result in zip(self._names, results, strict=True)
        }
        return Probe(shapes, self._program.constants | feeds | values)

    def doubled(self, probe: Probe, axes: Iterable[Axis]) -> Probe | None:
        shapes = [list(shape) for shape in probe.shapes]
        for index, axis in axes:
            shapes[index][axis] *= 2
        return self.run(tuple(map(tuple, shapes)))

    def search(self) -> Probe | None:
        """Finds small inputs on which the graph runs, with several steps and rows where those are free."""
        spent = 0
        for shapes in islice(self._candidates(), _MAX_ATTEMPTS):
            probe = self.run(shapes)
            if probe and 0 not in self._steps(probe):
                for axes in self.free_axes:
                    probe = self._grow(probe, axes)
                return probe
            spent += self._cost(shapes)
            if spent > _SEARCH_COST:
                break
        return None

    def _cost(self, shapes: Shapes) -> int:
        """A token soon becomes a row of features."""
        return sum(
            prod(shape) * (1 if dtype == "float32" else 64) for shape, dtype in zip(shapes, self._dtypes, strict=True)
        )

    def rows(self, probe: Probe) -> list[int]:
        return [probe.values[node.inputs[0]].shape[1 - time_axis_of(node)] for node in self._layers]

    def _steps(self, probe: Probe) -> list[int]:
        steps = [probe.values[node.inputs[0]].shape[time_axis_of(node)] for node in self._layers]
        return steps or [size for name in self.graph.outputs for size in probe.values[name].shape]

    def _grow(self, probe: Probe, axes: list[Axis]) -> Probe:
        index, axis = axes[0]
        best, trial = probe, self.doubled(probe, axes)
        while trial:
            grown = [new - old for old, new in zip(self._steps(probe), self._steps(trial), strict=True) if new != old]
            # An axis of size 1 would hide a reshape that folds it.
            if grown or trial.shapes[index][axis] == 2:
                best = trial
            if grown and min(grown) >= _ENOUGH_STEPS:
                break
            if not grown and (self.rows(trial) != self.rows(probe) or self._cost(trial.shapes) > _GROWTH_COST):
                break
            trial = self.doubled(trial, axes)
        return best

    def _candidates(self) -> Iterator[Shapes]:
        """Sizes for the free axes, smallest inputs first."""
        weights = [
            self._program.constants[node.inputs[1]]
            for node in self.graph.nodes
            if node.op in ("dense", "recurrent") and node.inputs[1] in self._program.constants
        ]
        height = (self._program.metadata.get("image") or {}).get("height") or 1
        # An exporter may have frozen its example's length in a reshape.
        read = [name for node in self.graph.nodes if node.op in ("reshape", "concat") for name in node.inputs]
        targets = [array for name in read if (array := self._program.constants.get(name)) is not None]
        found = [size for array in targets if array.dtype.kind == "i" and array.size <= 8 for size in array.flat]
        frozen = list(dict.fromkeys(int(size) for size in found if size > 0))[:6]
        sizes = sorted({*_USUAL_SIZES, height, *frozen, *(weight.shape[-1] for weight in weights[:2])})
        start = (0,) * len(self.free_axes)
        pending, seen = [(1, start)], {start}
        while pending:
            _, choice = heapq.heappop(pending)
            chosen = {axis: sizes[rung] for axes, rung in zip(self.free_axes, choice, strict=True) for axis in axes}
            yield tuple(
                tuple(dim if isinstance(dim, int) else chosen[index, axis] for axis, dim in enumerate(_declared(port)))
                for index, port in enumerate(self._program.inputs)
            )
            for place, rung in enumerate(choice):
                larger = (*choice[:place], rung + 1, *choice[place + 1 :])
                if rung + 1 < len(sizes) and larger not in seen:
                    seen.add(larger)
                    heapq.heappush(pending, (_rarity([sizes[step] for step in larger]), larger))


def _rarity(sizes: list[int]) -> int:
    """One axis may have to be long and one to match the weights. Any more, such as the first, are for rows."""
    return prod(sizes) * (sizes[0] * prod(sorted(sizes)[:-2])) ** (3 if len(sizes) > 2 else 0)


def _declared(port: Port) -> list[int | str | None]:
    """An input of unknown rank is taken for a batch of sequences, of features or of tokens."""
    return port.shape if port.shape is not None else [None] * (3 if core_dtype(port.dtype) == "float32" else 2)


def _free_axes(ports: list[Port]) -> list[list[Axis]]:
    """The axes of no declared size, in groups that grow together.

    A name counts only if inputs share it. Some exporters give each axis its own name, and some give all the same.
    """
    shapes = [_declared(port) for port in ports]
    uses = Counter(dim for shape in shapes for dim in shape if isinstance(dim, str) and shape.count(dim) == 1)
    groups: dict[str | int, list[Axis]] = defaultdict(list)
    for index, shape in enumerate(shapes):
        for axis, dim in enumerate(shape):
            if not isinstance(dim, int):
                groups[dim if dim is not None and uses[dim] > 1 else axis].append((index, axis))
    return list(groups.values())

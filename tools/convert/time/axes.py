"""Decides which axes of the inputs and outputs are time, and which are rows."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Integral

from ..program import Node, Program
from ..prune import running_order
from .grid import CannotStreamError, Grid, Kind
from .probe import Axis, Probe, Prober, time_axis_of
from .trace import Trace

TimeAxis = int | Mapping[str, int] | None


class TimeAxisError(Exception):
    """The user's `time_axis` names no axis."""


def ancestors(nodes: list[Node], names: list[str]) -> list[Node]:
    return running_order(nodes, names, lambda node: node.inputs, lambda node: node.outputs)


def layers_along(trace: Trace, is_time: bool = True) -> list[Node]:
    """The recurrent nodes that step along the traced axis, or else those that have it for their rows."""
    return [
        node
        for node in trace.graph.nodes
        if node.op == "recurrent"
        and any(span.axis == time_axis_of(node) ^ (not is_time) for span in trace.spans.get(node.inputs[0], ()))
    ]


def trace_along(program: Program, prober: Prober, probe: Probe, axes: list[Axis]) -> Trace:
    is_free = set(axes) <= {axis for group in prober.free_axes for axis in group}
    return Trace(program, prober.graph, probe, axes, prober.doubled(probe, axes) if is_free else None)


def _traces(program: Program, prober: Prober, probe: Probe) -> dict[Axis, Trace]:
    """Each axis that could be time or rows, followed alone or with the free axes that grow with it."""
    traces = {}
    for index, shape in enumerate(probe.shapes):
        for axis in (axis for axis, size in enumerate(shape) if size > 1):
            traces[index, axis] = Trace(program, prober.graph, probe, [(index, axis)])
    for group in prober.free_axes:
        longer = prober.doubled(probe, group)
        if longer and len({probe.shapes[index][axis] for index, axis in group}) == 1:
            traces |= dict.fromkeys(group, Trace(program, prober.graph, probe, group, longer))
    return traces


def _may_be_time(trace: Trace) -> bool:
    """An axis that meets a constant of its own length before the last layer, as bands do, is not time."""
    layers = layers_along(trace)
    return bool(layers) and all(
        trace.kind(node) is not Kind.PINNED or node.op not in ("dense", "conv", "concat")
        for node in ancestors(trace.graph.nodes, layers[-1].inputs)
    )


def _sets_loop_trips(trace: Trace) -> bool:
    """A cell that was not lifted is still a loop over time."""
    return any(
        node.input(0) in trace.sizes
        or any(0 in trace.grown_axes(name) for name in node.outputs[node.attrs["carried"] :])
        for node in trace.graph.nodes
        if node.op == "loop"
    )


def _landmarks(trace: Trace) -> set[object]:
    """Axes of two inputs are the same axis if they meet in a value."""
    return {(name, span.axis) for name, spans in trace.spans.items() for span in spans}


class AxisFinder:
    def __init__(self, program: Program, prober: Prober, probe: Probe) -> None:
        self._program = program
        self._prober = prober
        self._probe = probe
        self._traces = _traces(program, prober, probe)
        self._free = {axis for group in prober.free_axes for axis in group}

    def time_axes(self, wanted: TimeAxis) -> list[Axis]:
        if isinstance(wanted, Mapping):
            if not wanted:
                raise TimeAxisError("time_axis names no input")
            return [self._named_axis(name, axis) for name, axis in wanted.items()]
        if wanted is not None:
            return self._with_partners(self._named_axis(self._program.inputs[0].name, wanted))
        ranks = {axis: self._rank(axis) for axis, trace in self._traces.items() if _may_be_time(trace)}
        looped = [axis for axis, trace in self._traces.items() if axis in self._free and _sets_loop_trips(trace)]
        if not ranks and looped:
            return self._with_partners(looped[0])
        if not ranks:
            raise CannotStreamError("no recurrent layer steps along an axis of its inputs; time_axis can name one")
        return self._with_partners(max(ranks, key=ranks.__getitem__))

    def rows(self, time: Trace, time_axes: list[Axis]) -> Trace | None:
        """Follows the inputs' axes of rows, if there can be several."""
        layers, first_other = layers_along(time), int(time_axes[0][1] == 0)
        for axis, trace in self._traces.items():
            if axis in time_axes or axis[0] != time_axes[0][0]:
                continue
            has_rows = layers[-1] in layers_along(trace, is_time=False) if layers else axis[1] == first_other
            has_rows = has_rows and all(span.grid == Grid() for spans in trace.spans.values() for span in spans)
            has_rows = has_rows and (bool(layers) or axis[1] == 0 or axis in self._free)
            if axis in self._free and layers:
                longer = self._prober.doubled(self._probe, self._with_partners(axis))
                has_rows = longer is not None and self._prober.rows(longer) != self._prober.rows(self._probe)
            if has_rows:
                return self.trace(self._with_partners(axis))
        return None

    def trace(self, axes: list[Axis]) -> Trace:
        return trace_along(self._program, self._prober, self._probe, axes)

    def _rank(self, axis: Axis) -> tuple[bool, bool, int]:
        """Not every recurrent axis is time: characters in a word reach no output, and bands are fixed in number."""
        trace = self._traces[axis]
        reaches_outputs = any(trace.plain_span(name) for name in trace.graph.outputs)
        last = layers_along(trace)[-1]
        return (
            axis in self._free,
            reaches_outputs,
            next(at for at, node in enumerate(trace.graph.nodes) if node is last),
        )

    def _with_partners(self, axis: Axis) -> list[Axis]:
        if axis not in self._traces:
            return [axis]
        size, landmarks = self._probe.shapes[axis[0]][axis[1]], _landmarks(self._traces[axis])
        partners = {axis[0]: axis[1]}
        for (index, other), trace in self._traces.items():
            if self._probe.shapes[index][other] == size and landmarks & _landmarks(trace):
                partners.setdefault(index, other)
        return list(partners.items())

    def _named_axis(self, name: str, axis: TimeAxis) -> Axis:
        names = [port.name for port in self._program.inputs]
        if name not in names:
            raise TimeAxisError(f"time_axis names '{name}', but the inputs are {', '.join(map(repr, names))}")
        rank = len(self._probe.shapes[names.index(name)])
        if not isinstance(axis, Integral) or not -rank <= axis < rank:
            raise TimeAxisError(f"time_axis is {axis!r}, but input '{name}' has {rank} axes")
        return names.index(name), int(axis) % rank

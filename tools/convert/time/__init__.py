"""Finds the time axis, and plans how the model streams. docs/streaming.md describes what this writes."""

from __future__ import annotations

from dataclasses import asdict
from math import lcm
from typing import Any

import brnn_rt

from ..program import Program
from ..reader import deserialise
from ..writer import serialise
from .axes import AxisFinder, TimeAxis, TimeAxisError, layers_along, trace_along
from .check import check_plan
from .grid import CannotStreamError, Kind
from .plan import PlanWriter
from .probe import Probe, Prober
from .rewrite import fill_in_lengths, inline_branches
from .roles import lengths_inputs, state_inputs
from .rows import plan_rows
from .stages import Cutter, neighbour_nodes
from .trace import Trace

__all__ = ["TimeAxis", "plan_time", "with_time_axis"]

_ENOUGH_FRAMES = 3


def plan_time(program: Program, time_axis: TimeAxis = None) -> None:
    """Fills `program.time`. `time_axis` is an axis of the first input, or maps inputs' names to theirs."""
    time: dict[str, Any] = {
        "inputs": [
            {"name": port.name, "time_axis": None, "batch_axis": None, "role": "fixed"} for port in program.inputs
        ],
        "outputs": [
            {"name": port.name, "time_axis": None, "batch_axis": None, "length": None} for port in program.outputs
        ],
    }
    program.time = time
    try:
        trace = _find_axes(program, time_axis, time)
        program.time = time | _plan_stream(program, trace, time)
        check_plan(program)
    except TimeAxisError as error:
        raise brnn_rt.InputError(str(error)) from None
    except CannotStreamError as reason:
        program.time = time | {"reason": str(reason)}
    except (brnn_rt.Error, LookupError, ValueError, ArithmeticError) as error:
        # A graph may be odd in ways that no rule foresees. It can still be run whole.
        program.time = time | {"reason": f"time could not be followed through its graph ({error})"}


def with_time_axis(content: bytes, time_axis: TimeAxis) -> bytes:
    """A converted model, planned anew along another axis."""
    program = deserialise(content)
    plan_time(program, time_axis)
    return serialise(program)


def _probe(program: Program) -> tuple[Prober, Probe]:
    prober = Prober(program, program.graph)
    probe = prober.search()
    while probe and (inlined := inline_branches(program, prober.graph, probe)):
        prober = Prober(program, inlined)
        probe = prober.run(probe.shapes)
    if probe is None:
        raise CannotStreamError("no input shapes were found at which it runs; declare the sizes that are not free")
    return prober, probe


def _has_frozen_rows(program: Program, time: dict[str, Any]) -> bool:
    """Whether the batch size or the length is declared, and every other size too."""
    dims = [
        (isinstance(dim, int), axis in (facts["time_axis"], facts["batch_axis"]))
        for port, facts in zip(program.inputs, time["inputs"], strict=True)
        for axis, dim in enumerate(port.shape or ())
    ]
    return (True, True) in dims and (False, False) not in dims


def _find_axes(program: Program, wanted: TimeAxis, time: dict[str, Any]) -> Trace:
    prober, probe = _probe(program)
    time["probe_shapes"] = probe.shapes
    if wanted is None and not any(node.op in ("recurrent", "loop") for node in prober.graph.nodes):
        raise CannotStreamError("it has no recurrent layer to show which axis is time; give time_axis")
    finder = AxisFinder(program, prober, probe)
    axes = finder.time_axes(wanted)
    trace = finder.trace(axes)
    # An axis of one frame cannot be told from the others of size 1.
    while trace.fewest_frames() < _ENOUGH_FRAMES and trace.longer:
        probe = trace.longer
        finder = AxisFinder(program, prober, probe)
        trace, time["probe_shapes"] = finder.trace(axes), probe.shapes
    rows = finder.rows(trace, axes)
    for index, axis in axes:
        time["inputs"][index] |= {"time_axis": axis, "role": "frames"}
    for name, facts in zip([*trace.graph.inputs, *trace.graph.outputs], time["inputs"] + time["outputs"], strict=True):
        axes_of_rows = set(rows.grown_axes(name) if rows else ()).difference(trace.grown_axes(name))
        facts["batch_axis"] = min(axes_of_rows, default=None)
    if _has_frozen_rows(program, time) and (graph := plan_rows(program, trace, rows)):
        time["rows"] = graph
    for index in state_inputs(trace):
        time["inputs"][index]["role"] = "state"
    if lengths := lengths_inputs(trace):
        for index in lengths:
            time["inputs"][index]["role"] = "lengths"
        prober = Prober(program, fill_in_lengths(program, prober.graph, lengths, axes[0]))
        filled = prober.run(probe.shapes)
        if filled is None:
            raise CannotStreamError("it does not run with rows of full length")
        trace = trace_along(program, prober, filled, axes)
    for name, output in zip(trace.graph.outputs, time["outputs"], strict=True):
        if span := trace.plain_span(name):
            output |= {"time_axis": span.axis, "length": asdict(span.grid)}
    return trace


def _declared_rows(program: Program, time: dict[str, Any]) -> int:
    pairs = zip(program.inputs, time["inputs"], strict=True)
    sizes = [port.shape[facts["batch_axis"]] for port, facts in pairs if port.shape and facts["batch_axis"] is not None]
    return next((size for size in sizes if isinstance(size, int)), 1)


def _plan_stream(program: Program, trace: Trace, time: dict[str, Any]) -> dict[str, Any]:
    outputs = [name for name in trace.graph.outputs if trace.plain_span(name)]
    for name, port in zip(trace.graph.outputs, program.outputs, strict=True):
        if not outputs and trace.grown_axes(name):
            raise CannotStreamError(f"the frames of output '{port.name}' do not lie along one axis at a steady stride")
    if not outputs:
        raise CannotStreamError("none of its outputs has a time axis")
    cutter = Cutter(program, trace, outputs)
    stages = cutter.stages()
    layers = layers_along(trace)
    counted = [span for node in layers if (span := trace.plain_span(node.inputs[0]))] or trace.spans[outputs[0]]
    steps = max(counted, key=lambda span: span.grid.divisor / span.grid.factor)
    plan = PlanWriter(program, trace, cutter.thaw.setup).write(stages, outputs)
    for output in plan["outputs"]:
        if (axis := time["outputs"][output["port"]]["batch_axis"]) is not None:
            output["empty_shape"][axis] = _declared_rows(program, time)
    uneven = [stage for stage in stages if stage.reach and stage.reach.follows_length]
    return {
        "steps": asdict(steps.grid),
        "stride": max(1, steps.grid.divisor // steps.grid.factor),
        "receptive_field": steps.end - steps.first,
        "padding": -steps.first,
        "bidirectional": any(
            node.attrs["direction"] != "forward" or trace.kind(node) is Kind.GLOBAL for node in layers
        ),
        "global_nodes": cutter.global_nodes,
        "neighbour_nodes": neighbour_nodes(stages),
        "length_multiple": lcm(*(trace.spans[stage.made[0]][0].grid.divisor for stage in uneven)),
        "stream": plan,
    }

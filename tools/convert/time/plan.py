"""Writes stages as the `stream` part of the file format (docs/streaming.md)."""

from __future__ import annotations

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from ..program import Graph, Node, Program
from .grid import Kind, Reach
from .layer_rules import C0, H0, KEEP, SAVE_STEP, Y0
from .rewrite import NodeList, pruned, with_inputs
from .stages import Stage
from .trace import Trace

_LAYOUT_OPS = ("transpose", "reshape", "squeeze", "unsqueeze", "slice", "require")
# Projecting narrower frames again takes less time than storing their projections.
_LEAST_PROJECTED_WIDTH = 96


class PlanWriter:
    def __init__(self, program: Program, trace: Trace, setup: NodeList) -> None:
        self._program = program
        self._trace = trace
        self._setup = setup
        self._inputs = [name for name in trace.graph.inputs if name in trace.spans]
        self._spans = {name: spans[0] for name, spans in trace.spans.items() if spans}
        self._fixed: dict[str, None] = {}

    def write(self, stages: list[Stage], outputs: list[str]) -> dict[str, Any]:
        checks = self._checks(stages)
        stages = self._with_projections(stages)
        read = {*outputs, *(name for stage in stages for name in stage.tracks)}
        made = [[name for name in stage.made if name in read] for stage in stages]
        described = [self._describe(stage, names) for stage, names in zip(stages, made, strict=True)]
        tracks = [*self._inputs, *(name for names in made for name in names)]
        graph = self._trace.graph
        return {
            "tracks": [
                {"name": name, "axis": self._spans[name].axis, "length": asdict(self._spans[name].grid)}
                for name in tracks
            ],
            "outputs": [self._output(port, name) for port, name in enumerate(graph.outputs) if name in outputs],
            "setup": pruned(graph.inputs, [*outputs, *self._fixed], [*graph.nodes, *self._setup.nodes]),
            "setup_length": self._trace.samples,
            "checks": checks,
            "stages": described,
        }

    def _output(self, port: int, name: str) -> dict[str, Any]:
        shape = list(self._trace.values[name].shape)
        shape[self._spans[name].axis] = 0
        return {"port": port, "track": name, "log": self._is_log_probability(name), "empty_shape": shape}

    def _graph(self, nodes: list[Node], outputs: list[str], controls: list[str]) -> Graph:
        """Its inputs are tracks and fixed values, then the controls."""
        graph = pruned([], outputs, nodes)
        known = {"", *controls, *self._program.constants, *(name for node in graph.nodes for name in node.outputs)}
        inputs = list(dict.fromkeys(name for node in graph.nodes for name in node.inputs if name not in known))
        self._fixed.update((name, None) for name in inputs if name not in self._spans)
        graph.inputs = [*inputs, *controls]
        return graph

    def _describe(self, stage: Stage, outputs: list[str]) -> dict[str, Any]:
        if stage.kind is Kind.RECURRENT:
            return self._describe_layer(stage.nodes[0])
        nodes, fields = self._bounded(stage, stage.reach) if stage.reach else (stage.nodes, {})
        kind = "global" if stage.kind is Kind.GLOBAL else "local"
        return {"kind": kind, "graph": self._graph(nodes, outputs, [])} | fields

    def _bounded(self, stage: Stage, reach: Reach) -> tuple[list[Node], dict[str, Any]]:
        """A convolution leaves its padding along time to the stream, so that it computes no frame twice."""
        first, *rest = stage.nodes
        is_filled = False
        if first.op == "conv" and not first.attrs.get("auto_pad"):
            place, count = self._spans[stage.tracks[0]].axis - 1, len(first.attrs["kernel"])
            is_filled = reach.after > 0 and reach.before == first.attrs["pads"][place]
            pads = [0 if at % count == place and is_filled else pad for at, pad in enumerate(first.attrs["pads"])]
            first = replace(first, attrs=first.attrs | {"pads": pads})
        fields = {"stride": reach.stride, "factor": reach.factor, "after": reach.after, "least": reach.least}
        return [first, *rest], {"reach": fields | {"before": max(reach.before, 0), "fill": is_filled}}

    def _describe_layer(self, node: Node) -> dict[str, Any]:
        keep, direction = self._program.fresh_name(), node.attrs["direction"]
        node = replace(with_inputs(node, {KEEP: keep}), outputs=node.outputs[:1])
        graph = self._graph([node], node.outputs, [keep])
        fields = {"kind": "forward" if direction == "forward" else "backward", "graph": graph}
        return fields if direction == "reverse" else fields | self._carrying(node, graph.inputs)

    def _carrying(self, node: Node, inputs: list[str]) -> dict[str, Any]:
        """The layer again, starting from a state and giving the one for the next window."""
        directions, _, hidden = self._trace.values[node.inputs[2]].shape
        result = NodeList(self._program)
        zeros = result.constant(np.zeros((directions, 1, hidden), np.float32))
        is_forward = result.constant((np.arange(directions) == 0).reshape(-1, 1, 1))
        places = [H0, C0] if node.attrs["cell"] == "lstm" else [H0]
        finals = [self._program.fresh_name() for _ in places]
        if node.attrs.get("masked_output") == "previous":
            places.append(Y0)
        initial = [node.input(place) or zeros for place in places]
        controls = {place: self._program.fresh_name() for place in (SAVE_STEP, *places)}
        result.nodes.append(replace(with_inputs(node, controls), outputs=[node.outputs[0], *finals]))
        if Y0 in places:
            # The output to repeat is h, once a real step has changed it.
            is_unchanged = result.add("binary", [finals[0], controls[H0]], fn="equal")
            finals.append(result.add("where", [is_unchanged, controls[Y0], finals[0]]))
        if directions == 2:
            finals = [result.add("where", [is_forward, *pair]) for pair in zip(finals, initial, strict=True)]
        self._fixed.update(dict.fromkeys(initial))
        graph = Graph([*inputs, *controls.values()], [node.outputs[0], *finals], result.nodes)
        return {"carrying": graph, "states": initial}

    def _with_projections(self, stages: list[Stage]) -> list[Stage]:
        """Moves the input projection of a first layer out of the windows, which overlap."""
        result: list[Stage] = []
        windowed = {name for stage in stages if stage.is_windowed for name in stage.made}
        for stage in stages:
            node = stage.nodes[0]
            if stage.kind is Kind.RECURRENT and node.inputs[0] not in windowed and self._can_project(node):
                x, projected = node.inputs[0], NodeList(self._program)
                bias = projected.constant(self._program.constants[node.inputs[3]].reshape(-1)) if node.input(3) else ""
                frames = projected.add("dense", [x, node.inputs[1], bias], label=node.name)
                self._spans[frames] = self._spans[x]
                node = replace(with_inputs(node, {0: frames, 1: "", 3: ""}), attrs=node.attrs | {"feed": "projected"})
                result.append(Stage(Kind.POINTWISE, projected.nodes, tracks=[x]))
                stage = Stage(Kind.RECURRENT, [node], tracks=[frames if name == x else name for name in stage.tracks])
            result.append(stage)
        return result

    def _can_project(self, node: Node) -> bool:
        weights = [name for name in (node.input(1), node.input(3)) if name]
        return (
            node.attrs.get("feed", "input") == "input"
            and all(name in self._program.constants for name in weights)
            and self._program.constants[weights[0]].shape[-1] >= _LEAST_PROJECTED_WIDTH
        )

    def _checks(self, stages: list[Stage]) -> Graph | None:
        """The look-ups of a block's tokens. A bad one must be refused on arrival, not when its chunk is complete."""
        result = NodeList(self._program)
        ready, outputs = set(self._inputs), []
        for stage in stages:
            if stage.kind is Kind.POINTWISE and ready.issuperset(stage.tracks):
                result.nodes += stage.nodes
                ready.update(stage.made)
            for node in stage.nodes:
                if node.attrs.get("feed") == "lookup" and node.inputs[0] in ready:
                    table = result.constant(np.zeros(len(self._trace.values[node.inputs[1]]), bool))
                    outputs.append(result.add("gather", [table, node.inputs[0]], label=node.name, axis=0))
                elif node.op in ("gather", "require") and node.inputs[1] in ready and node.outputs[0] in ready:
                    outputs.append(node.outputs[0])
        return self._graph(result.nodes, outputs, []) if outputs else None

    def _is_log_probability(self, name: str) -> bool:
        for node in reversed(self._trace.graph.nodes):
            if name in node.outputs:
                if node.op not in _LAYOUT_OPS:
                    return bool(node.op == "softmax" and node.attrs.get("log")) or node.attrs.get("fn") == "log"
                name = node.inputs[0]
        return False

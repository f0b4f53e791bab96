"""Cuts a graph into stages: small graphs, joined by values that can be cut into runs of frames."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from ..program import Node, Program
from .grid import CannotStreamError, Grid, Kind, Reach
from .rewrite import NodeList, Thaw
from .trace import Trace


@dataclass
class Stage:
    kind: Kind
    nodes: list[Node]
    reach: Reach | None = None
    # Whether it follows a layer or a node that sees a window, and so must itself run once for each window.
    is_windowed: bool = False
    # The values with frames that it reads from earlier stages.
    tracks: list[str] = field(default_factory=list)

    @property
    def made(self) -> list[str]:
        return [name for node in self.nodes for name in node.outputs if name]


def label(node: Node) -> str:
    return node.name or f"{node.op} {max(node.outputs)}"


def neighbour_nodes(stages: list[Stage]) -> list[str]:
    """The bounded nodes after a layer whose frames read those beside them."""
    names: list[str] = []
    late: set[str] = set()
    for stage in stages:
        if stage.kind is Kind.RECURRENT or late.intersection(stage.tracks):
            late.update(stage.made)
            if stage.reach and (stage.reach.before > 0 or stage.reach.after > stage.reach.stride):
                names.append(label(stage.nodes[0]))
    return names


class Cutter:
    def __init__(self, program: Program, trace: Trace, outputs: list[str]) -> None:
        self.thaw = Thaw(program, trace)
        self.global_nodes: list[str] = []
        self._program = program
        self._trace = trace
        self._outputs = outputs
        self._originals = {name: node for node in trace.graph.nodes for name in node.outputs if name}

    def stages(self) -> list[Stage]:
        stages: list[Stage] = []
        windowed: set[str] = set()
        for stage in map(self._stage, self._runs(self._ordered())):
            stage.is_windowed = stage.kind in (Kind.RECURRENT, Kind.GLOBAL) or not windowed.isdisjoint(stage.tracks)
            if stage.is_windowed:
                windowed.update(stage.made)
            if stages and self._can_join(stages[-1], stage):
                known = {*stages[-1].made, *stages[-1].tracks}
                stages[-1].tracks += [name for name in stage.tracks if name not in known]
                stages[-1].nodes += stage.nodes
            else:
                stages.append(stage)
        return stages

    def _original(self, node: Node) -> Node:
        return self._originals[max(node.outputs)]

    def _ordered(self) -> list[Node]:
        """The nodes on frames that the outputs need, depth first, so that the parts of one pattern lie together."""
        ordered: list[Node] = []
        seen: set[int] = set()
        pending: list[str | Node] = list(reversed(self._outputs))
        while pending:
            item = pending.pop()
            if isinstance(item, Node):
                ordered.append(item)
            elif not self._trace.is_fixed(item) and item in self._originals and id(self._originals[item]) not in seen:
                original = self._originals[item]
                seen.add(id(original))
                node = self.thaw.node(original)
                # What can be cut goes first: nothing then comes between a summary and its readers.
                pending += [node, *sorted(node.inputs, key=lambda name: not self._trace.plain_span(name))[::-1]]
        return [node for node in ordered if self._trace.kind(self._original(node)) is not Kind.SIZE]

    def _runs(self, nodes: list[Node]) -> list[list[Node]]:
        """Splits the nodes wherever every value in use can be cut."""
        last_use = {name: place for place, node in enumerate(nodes) for name in node.inputs}
        runs: list[list[Node]] = []
        joined_until = -1
        for place, node in enumerate(nodes):
            if place > joined_until:
                runs.append([])
            runs[-1].append(node)
            whole = [name for name in node.outputs if name and not self._trace.plain_span(name)]
            joined_until = max([joined_until, *(last_use.get(name, -1) for name in whole)])
        return runs

    def _stage(self, nodes: list[Node]) -> Stage:
        relations = [self._trace.relations[id(self._original(node))] for node in nodes]
        for node, relation in zip(nodes, relations, strict=True):
            if relation.kind is Kind.PINNED:
                raise CannotStreamError(f"node '{label(node)}' works at one length only")
        if all(relation.kind is Kind.POINTWISE for relation in relations):
            stage = Stage(Kind.POINTWISE, nodes)
        elif len(nodes) == 1 and relations[0].kind is not Kind.GLOBAL:
            stage = Stage(relations[0].kind, nodes, relations[0].reach)
        else:
            stage = Stage(Kind.GLOBAL, self._with_sizes(nodes))
            pairs = zip(nodes, relations, strict=True)
            self.global_nodes += [label(node) for node, relation in pairs if self._sees_window(node, relation.kind)]
        made = set(stage.made)
        read = dict.fromkeys(name for node in stage.nodes for name in node.inputs)
        stage.tracks = [name for name in read if name in self._trace.spans and name not in made]
        grids = self._grids([*stage.tracks, *(made if stage.kind is not Kind.BOUNDED else ())])
        if len(grids) > 1 or not all(map(self._trace.plain_span, stage.tracks)):
            raise CannotStreamError(f"node '{label(nodes[-1])}' spans all of time and changes the number of frames")
        return stage

    def _sees_window(self, node: Node, kind: Kind) -> bool:
        """Nodes that merely spread a summary or a constant over the frames are not worth naming."""
        if kind is not Kind.GLOBAL:
            return kind is not Kind.POINTWISE
        has_summary = any(self._trace.spans.get(name) == () for name in node.inputs)
        return node.op == "recurrent" or not (has_summary or node.op in ("expand", "tile", "reshape", "require"))

    def _with_sizes(self, nodes: list[Node]) -> list[Node]:
        """Each stage measures its own frames, so it gets its own copy of the arithmetic on their number."""
        result = NodeList(self._program)
        names: dict[str, str] = {}
        sized = [node for node in self._trace.graph.nodes if self._trace.kind(node) is Kind.SIZE]
        position = {
            name: place for place, node in enumerate(sized) for name in node.outputs if name in self._trace.sizes
        }
        for node in nodes:
            needed, pending = set(), list(node.inputs)
            while pending:
                name = pending.pop()
                if name in position and name not in names and position[name] not in needed:
                    needed.add(position[name])
                    pending += sized[position[name]].inputs
            for place in sorted(needed):
                result.copy(sized[place], names)
            result.nodes.append(replace(node, inputs=[names.get(name, name) for name in node.inputs]))
        return result.nodes

    def _grids(self, names: list[str]) -> set[Grid]:
        return {span.grid for name in names for span in self._trace.spans.get(name, ())}

    def _can_join(self, first: Stage, second: Stage) -> bool:
        if second.kind is not Kind.POINTWISE or first.is_windowed != second.is_windowed:
            return False
        if first.kind is Kind.BOUNDED:
            return set(second.tracks) <= set(first.made)
        return first.kind is Kind.POINTWISE and self._grids(first.tracks) == self._grids(second.tracks)

"""Rewrites a graph in place, one rule at a time."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from .builder import Builder
from .program import MADE_UP, Graph, Node, Program
from .prune import prune_graph
from .shapes import Fact, Facts, analyse, infer, nested_inputs

# Each value that the rule has found another way to compute, and that way. A string stands for the node's first output.
Replacement = str | dict[str, str] | None
Rule = Callable[["Editor", Node], Replacement]


class Pass:
    """A named set of rules. Each keeps the graph's meaning."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.rules: dict[str, list[Rule]] = defaultdict(list)

    def on(self, *ops: str) -> Callable[[Rule], Rule]:
        def register(rule: Rule) -> Rule:
            for op in ops:
                self.rules[op].append(rule)
            return rule

        return register


class Editor(Builder):
    """A name always stands for the same value, so facts stay true. To change a node, add another and replace it."""

    def __init__(self, program: Program, graph: Graph | None = None, inputs: Sequence[Fact] | None = None) -> None:
        super().__init__(program)
        self.graph = graph or program.graph
        self.facts = analyse(program, self.graph, inputs)
        for node in self.graph.nodes:
            if node.op == "recurrent" or "" in node.outputs:
                _name_all_outputs(program, node, self.facts)
        # For rules that must remember what they have tried.
        self.attempts: Counter[Hashable] = Counter()
        self._readers: dict[str, dict[int, Node]] = defaultdict(dict)
        self._source_names: dict[str, str] = {}
        self._added: list[Node] = []
        self._pending: dict[int, Node] = {}
        # Nodes of whose inputs more may be known than when their facts were found.
        self._stale: set[int] = set()
        # Reading the outputs through a node makes them no special case.
        self._sink = Node("output", list(self.graph.outputs), [])
        self._link(self._sink)
        for node in self.graph.nodes:
            self._insert(node)
        self._added.clear()

    def readers(self, name: str) -> list[Node]:
        """A graph output is read by a node whose op is "output"."""
        return list(self._readers[name].values())

    def is_private(self, name: str) -> bool:
        """Whether a single node reads the value."""
        return len(self._readers[name]) == 1

    def private_producer(self, name: str, op: str | None = None, fn: str | None = None) -> Node | None:
        """Like `producer`, for a node that goes when the only reader of its value does."""
        return self.producer(name, op, fn) if self.is_private(name) else None

    def remake(self, node: Node, inputs: dict[int, str] | None = None, **attrs: Any) -> list[str]:
        """Adds a copy of the node with some inputs and attributes changed."""
        changed = dict(enumerate(node.inputs)) | (inputs or {})
        names = [changed.get(index, "") for index in range(max(changed) + 1)]
        label, self.label = self.label, node.name
        outputs = self.add_node(node.op, names, node.attrs | attrs, len(node.outputs))
        self.label = label
        return outputs

    def replace(self, old: str, new: str) -> None:
        self.replace_all({old: new})

    def replace_all(self, replacements: dict[str, str]) -> None:
        """Makes the readers of each value read the other, and removes the nodes that are then unread."""
        moves = [(old, new, self.readers(old)) for old, new in replacements.items() if old and old != new]
        for old, new, readers in moves:
            for reader in readers:
                reader.inputs = [new if name == old else name for name in reader.inputs]
                self._readers[new][id(reader)] = self._readers[old].pop(id(reader))
                self._queue(reader)
                self._stale.add(id(reader))
            source_name = self._source_names.pop(old, old)
            if new.startswith(MADE_UP) and not source_name.startswith(MADE_UP):
                self._source_names.setdefault(new, source_name)
            self._queue(self.producer(new))
        for node in reversed(self._added):
            self._queue(node)
        self._sweep([*self._added, *(self.producer(old) for old, _, _ in moves)])

    def finish(self) -> None:
        """Writes the edits to the graph. Values get back the names that they have in the source."""
        names = {
            new: old for new, old in self._source_names.items() if new in self._producers and not self._exists(old)
        }
        self.graph.nodes = list(self.nodes.values())
        self.graph.outputs = self._sink.inputs
        self.graph.rename(names)
        prune_graph(self.graph)

    def run(self, passes: Sequence[Pass]) -> None:
        """Applies the passes' rules, in nested graphs too, until none applies."""
        self._pending = dict(reversed(self.nodes.items()))
        entered: dict[int, Graph] = {}
        while self._pending:
            key, node = self._pending.popitem()
            if key not in self.nodes:
                continue
            for graph in node.subgraphs():
                if id(graph) not in entered:
                    entered[id(graph)] = graph
                    rewrite(self.program, passes, graph, nested_inputs(self.program, node, self.facts))
            self.label = node.name
            self._visit(node, passes)

    def _visit(self, node: Node, passes: Sequence[Pass]) -> None:
        before = [self.facts[name] for name in node.outputs]
        known = self.known_outputs(node, None if id(node) in self._stale or node.subgraphs() else before)
        self._stale.discard(id(node))
        if known:
            self.replace_all(dict(zip(node.outputs, known, strict=True)))
            return
        for name, fact in zip(node.outputs, before, strict=True):
            if self.facts[name] is not fact and self.facts[name] != fact:
                self._stale.update(self._readers[name])
        for rules in passes:
            for rule in rules.rules.get(node.op, ()):
                found = rule(self, node)
                if found and found != node.outputs[0]:
                    self.program.fusions[rules.name] += 1
                    self.replace_all({node.outputs[0]: found} if isinstance(found, str) else found)
                    return
                if self._added:
                    self._sweep(list(self._added), requeue=False)

    def _queue(self, node: Node | None) -> None:
        if node:
            self._pending.setdefault(id(node), node)

    def _insert(self, node: Node) -> None:
        super()._insert(node)
        self._link(node)
        self._added.append(node)

    def _link(self, node: Node) -> None:
        for name in node.inputs:
            self._readers[name][id(node)] = node

    def _sweep(self, suspects: list[Node | None], requeue: bool = True) -> None:
        self._added.clear()
        while suspects:
            node = suspects.pop()
            if node is None or id(node) not in self.nodes or any(self._readers[name] for name in node.outputs if name):
                continue
            del self.nodes[id(node)]
            for name in node.outputs:
                self._producers.pop(name, None)
            for name in node.inputs:
                self._readers[name].pop(id(node), None)
                suspects.append(self.producer(name))
                # With one reader fewer, a fusion may have become possible.
                if requeue and name in self._producers and len(self._readers[name]) <= 2:
                    for neighbour in [self._producers[name], *self.readers(name)]:
                        self._queue(neighbour)


def _name_all_outputs(program: Program, node: Node, facts: Facts) -> None:
    """A rule may find a use for an output that nothing reads yet. Pruning blanks those that stay unread."""
    count = (3 if node.attrs["cell"] == "lstm" else 2) if node.op == "recurrent" else len(node.outputs)
    node.outputs = [node.output(at) or program.fresh_name() for at in range(count)]
    facts.update(zip(node.outputs, infer(program, node, facts), strict=False))


def rewrite(
    program: Program, passes: Sequence[Pass], graph: Graph | None = None, inputs: Sequence[Fact] | None = None
) -> None:
    editor = Editor(program, graph, inputs)
    editor.run(passes)
    editor.finish()


def paired(node: Node, outputs: Sequence[str]) -> dict[str, str]:
    """Replaces each of the node's outputs by the one in the same place."""
    return dict(zip(node.outputs, outputs, strict=False))

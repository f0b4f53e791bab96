"""Lifts a loop whose body is a cell, or a stack of cells."""

from __future__ import annotations

from contextlib import suppress

from ..editor import Editor, Pass, Replacement
from ..program import Node
from ..shapes import nested_inputs
from ..shapes.sizes import add
from .check import agreeing
from .counting import Count, Counter
from .layer import Layer, Sequence, shaped_like
from .steps import ZEROS, Step, StepFinder
from .terms import NotACellError
from .values import beneath_views, filling, is_zero, read_of

LOOPS = Pass("cells lifted from loops")


@LOOPS.on("loop")
def _lift_loop(editor: Editor, loop: Node) -> Replacement:
    with suppress(NotACellError):
        return _Lift(editor, loop).replacements()
    return None


class _Lift:
    def __init__(self, editor: Editor, loop: Node) -> None:
        self.editor, self.loop = editor, loop
        graph, carried = loop.attrs["body"], loop.attrs["carried"]
        self.body = Editor(editor.program, graph, nested_inputs(editor.program, loop, editor.facts))
        self.counter = Counter(editor, loop, self.body)
        self.outside = dict(zip(graph.inputs[2:], loop.inputs[2:], strict=True))
        results = [beneath_views(self.body, name) for name in graph.outputs[1:]]
        self.updates = dict(zip(graph.inputs[2 : 2 + carried], results, strict=False))
        self.finals = dict(zip(self.updates, loop.outputs, strict=False))
        self.scanned = dict(zip(loop.outputs[carried:], results[carried:], strict=False))
        self.found: dict[str, str] = {}
        self.sources: list[Sequence] = []
        # For each cell so far: its step, its layer and its Y.
        self.lifted: list[tuple[Step, Layer, str]] = []

    def replacements(self) -> Replacement:
        captured = {name: outer for name, outer in self.outside.items() if name not in self.updates}
        finder = StepFinder(self.body, {name: filling(self.editor, outer) for name, outer in captured.items()})
        steps = [step for state in self.updates for step in finder.steps_from(state) if self._carries(step)]
        position = {name: index for index, node in enumerate(self.body.graph.nodes) for name in node.outputs}
        for step in sorted(steps, key=lambda step: position[self.updates[step.h]]):
            self._lift(step)
        wanted = {name for name in self.loop.outputs if name and self.editor.readers(name)}
        if not steps or not wanted <= self.found.keys():
            return None
        replacements = {name: new for name, new in self.found.items() if name in wanted}
        states = [name for _, layer, _ in self.lifted for name in (layer.h0, layer.c0)]
        if agreeing(self.editor, replacements, self.sources, states) != replacements:
            return None
        self.editor.program.notes += [f"Lifted a loop into {layer.describe()}." for _, layer, _ in self.lifted]
        return replacements

    def _carries(self, step: Step) -> bool:
        return self.updates[step.h] in step.states("h") and (
            step.c is None or self.updates.get(step.c) in step.states("c")
        )

    def _lift(self, step: Step) -> None:
        editor = self.editor
        x, reverse = self._input(step)
        h0, c0 = (self._initial(state) for state in (step.h, step.c))
        layer = Layer(step.cell, x, reverse, h0, c0, inverted=step.inverted)
        if step.mask:
            layer.mask, mask_reversed = self._sequence(step.mask)
            if mask_reversed != reverse:
                raise NotACellError
        outputs = {name: result for name, result in self.scanned.items() if result in step.new_h}
        modes = {self._masked_output(step, result) for result in outputs.values()}
        if len(modes) > 1:
            raise NotACellError
        layer.masked_output = modes.pop() if modes else "zero"
        y, *finals = layer.add_to(editor)
        self.lifted.append((step, layer, y))
        for name in outputs:
            # A loop stacks its results in the order of its trips.
            self.found[name] = shaped_like(editor, editor.reverse(y, 0) if reverse else y, name, leading=1)
        for state, final in zip((step.h, step.c), finals, strict=False):
            if output := self.finals.get(state or ""):
                self.found[output] = shaped_like(editor, final, output)

    def _initial(self, state: str | None) -> str:
        return "" if state is None or is_zero(self.editor, self.outside[state]) else self.outside[state]

    def _input(self, step: Step) -> tuple[Sequence, bool]:
        for below, layer, y in self.lifted:
            # What the cell below gives at a masked step does not matter, since this one skips it too.
            takes_output = step.x in below.new_h or step.x in below.unmasked
            if takes_output and (below.mask, below.inverted) == (step.mask, step.inverted):
                return Sequence(y, 0), layer.reverse
        x, reverse = self._sequence(step.x)
        if not self.counter.runs_exactly(x.length(self.editor)):
            raise NotACellError
        return x, reverse

    def _sequence(self, name: str) -> tuple[Sequence, bool]:
        """The sequence of which each trip reads one position, and whether the trips go from its end."""
        read = read_of(self.body, name)
        if read is None or isinstance(read.position, int) or read.sequence in self.updates:
            raise NotACellError
        if self.body.producer(read.sequence):
            raise NotACellError
        sequence = Sequence(self.outside.get(read.sequence, read.sequence), read.axis)
        self.sources.append(sequence)
        count, last = self.counter.count(read.position), add(self.sources[0].length(self.editor), -1)
        if count not in (Count(1, 0), Count(-1, last), Count(-1, -1)):
            raise NotACellError
        return sequence, count.slope < 0

    def _masked_output(self, step: Step, result: str) -> str:
        skipped = step.new_h[result]
        if skipped == ZEROS:
            return "zero"
        if step.new_h.get(self.updates.get(skipped, "")) == skipped and is_zero(self.editor, self.outside[skipped]):
            return "previous"
        raise NotACellError

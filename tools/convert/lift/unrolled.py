"""Lifts a cell that was written out once for each step of a fixed length."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass

from ..editor import Editor, Pass, Replacement
from ..program import Node
from .check import agreeing
from .layer import Layer, Sequence, shaped_like
from .steps import ZEROS, Step, StepFinder
from .terms import NotACellError
from .values import beneath_views, is_zero, known_shape, read_of


@dataclass
class _Placed:
    """A step, and where in its sequences it reads."""

    step: Step
    x: Sequence
    mask: Sequence | None
    position: int


def unrolled_pass() -> Pass:
    """A pass for one use, since it remembers the states from which it has already looked."""
    lifts = Pass("cells lifted from unrolled steps")
    finders: dict[Editor, StepFinder] = {}
    tried: set[tuple[Editor, str]] = set()

    @lifts.on("dense")
    def lift_from_operand(editor: Editor, node: Node) -> Replacement:
        joined = editor.producer(node.inputs[0], "concat")
        for name in joined.inputs if joined else node.inputs[:1]:
            state = beneath_views(editor, name)
            if (editor, state) in tried or is_zero(editor, state):
                continue
            tried.add((editor, state))
            if editor not in finders:
                finders[editor] = StepFinder(editor, {})
            finder = finders[editor]
            chains = [_chain(finder, first) for first in _placed_steps(finder, state)]
            for chain in sorted(chains, key=lambda chain: (-len(chain), -len(chain[0].step.cell.r))):
                with suppress(NotACellError):
                    replacements = _lift(editor, chain)
                    # Another layer may start from the same state.
                    tried.remove((editor, state))
                    return replacements
                tried.update((editor, placed.step.h) for placed in chain[1:] if len(chain) > 2)
        return None

    lifts.on("concat")(_restack)
    return lifts


def _placed_steps(finder: StepFinder, state: str) -> list[_Placed]:
    placed = []
    for step in finder.steps_from(state):
        x, mask = (read_of(finder.editor, name) if name else None for name in (step.x, step.mask))
        if (
            x
            and isinstance(x.position, int)
            and x.position >= 0
            and (not step.mask or (mask and mask.position == x.position))
        ):
            placed.append(_Placed(step, Sequence(*x[:2]), Sequence(*mask[:2]) if mask else None, x.position))
    return placed


def _chain(finder: StepFinder, first: _Placed) -> list[_Placed]:
    chain = [first]
    while True:
        last = chain[-1]
        strides = (1, -1) if len(chain) == 1 else (last.position - chain[-2].position,)
        following = (
            placed
            for state in last.step.states("h")
            for placed in _placed_steps(finder, state)
            if (placed.x, placed.mask, placed.step.inverted) == (last.x, last.mask, last.step.inverted)
            and placed.position - last.position in strides
            and (placed.step.c is None or placed.step.c in last.step.states("c"))
            and placed.step.cell.equals(last.step.cell)
        )
        found = next(following, None)
        if found is None:
            return chain
        chain.append(found)


def _lift(editor: Editor, chain: list[_Placed]) -> dict[str, str]:
    """Exporters fold a first step from zeros into something else, so that step is recognised by its results."""
    first = chain[0]
    length = first.x.length(editor)
    if len(chain) == 1:
        # Most single steps are one gate of some other cell, and checking them all would take quadratic time.
        if length != 2:
            raise NotACellError
        return _lift_steps(editor, chain, 1 if first.position else -1, from_zeros=True)
    stride = chain[1].position - first.position
    before = first.position - stride
    if before >= 0 and (not isinstance(length, int) or before < length):
        with suppress(NotACellError):
            return _lift_steps(editor, chain, stride, from_zeros=True)
    return _lift_steps(editor, chain, stride, from_zeros=False)


def _lift_steps(editor: Editor, chain: list[_Placed], stride: int, from_zeros: bool) -> dict[str, str]:
    first, last = chain[0], chain[-1]
    ends = first.position - stride * from_zeros, last.position
    begin, end = min(ends), max(ends) + 1

    def cut(sequence: Sequence) -> Sequence:
        if (begin, end) == (0, sequence.length(editor)):
            return sequence
        return Sequence(editor.slice(sequence.name, sequence.time_axis, begin, end), sequence.time_axis)

    layer = Layer(first.step.cell, cut(first.x), stride < 0, inverted=first.step.inverted)
    layer.mask = cut(first.mask) if first.mask else None
    if not from_zeros:
        layer.h0, layer.c0 = first.step.h, first.step.c or ""
    layer.masked_output, outputs = _outputs(editor, chain, from_zeros)
    y, *finals = layer.add_to(editor)

    def output_at(index: int, like: str) -> str:
        return shaped_like(editor, editor.gather(y, index - begin, 0), like)

    replacements = {
        name: shaped_like(editor, final, name)
        for part, final in zip("hc", finals, strict=False)
        for name in last.step.states(part)
    }
    replacements |= {name: output_at(index, name) for name, index in outputs.items()}
    guesses = {name: output_at(ends[0], name) for name in _alike(editor, first.step.h)} if from_zeros else {}
    sources = [sequence for sequence in (first.x, first.mask) if sequence]
    agreed = agreeing(editor, replacements | guesses, sources, [layer.h0, layer.c0], steps=end)
    if not replacements or not replacements.keys() <= agreed.keys() or (from_zeros and first.step.h not in agreed):
        raise NotACellError
    editor.program.notes.append(f"Lifted {end - begin} unrolled steps into {layer.describe()}.")
    return agreed


def _outputs(editor: Editor, chain: list[_Placed], from_zeros: bool) -> tuple[str, dict[str, int]]:
    """What Y must hold at a masked step, and the position in the sequence of each value that is then a part of Y."""
    if chain[0].mask is None:
        return "zero", {name: placed.position for placed in chain for name in placed.step.new_h}
    zeroed = {
        name: placed.position
        for placed in chain
        for name, skipped in placed.step.new_h.items()
        if skipped == ZEROS and _leaves_step(editor, name, placed.step)
    }
    if any(index != chain[0].position for index in zeroed.values()) or (zeroed and from_zeros):
        return "zero", zeroed
    held: dict[str, int] = {}
    previous = set(_alike(editor, chain[0].step.h)) if from_zeros else {ZEROS}
    for placed in chain:
        previous = {name for name, skipped in placed.step.new_h.items() if skipped in previous}
        held |= dict.fromkeys(previous, placed.position)
    return "previous", held


def _leaves_step(editor: Editor, name: str, step: Step) -> bool:
    """Whether the value is more than one half of a blend."""
    return any(reader.output(0) not in step.new_h for reader in editor.readers(name))


def _alike(editor: Editor, name: str) -> list[str]:
    """The value, and those made in the same way from one of its operands: a masked step's state and its output."""
    node = editor.producer(name)
    if node is None:
        return [name]
    operands = [operand for operand in node.inputs if editor.producer(operand) and not is_zero(editor, operand)]
    readers = {id(reader): reader for operand in operands for reader in editor.readers(operand)}
    return [
        reader.outputs[0]
        for reader in readers.values()
        if (reader.op, reader.attrs) == (node.op, node.attrs) and editor.shape(reader.outputs[0]) == editor.shape(name)
    ] or [name]


def _restack(editor: Editor, node: Node) -> Replacement:
    """Every step of a sequence, stacked in order or in reverse, is that sequence again."""
    reads = [read_of(editor, name) for name in node.inputs]
    first, shape = reads[0], editor.shape(node.outputs[0])
    if first is None or shape is None or len(shape) != 3 or first.axis != 0:
        return None
    axis, whole, count = node.attrs["axis"] % 3, known_shape(editor, first.sequence), len(reads)
    if axis == 2 or shape[axis] != count or whole != (count, shape[1 - axis], shape[2]):
        return None
    for order in (range(count), reversed(range(count))):
        if reads == [first._replace(position=index) for index in order]:
            sequence = editor.reverse(first.sequence, 0) if first.position else first.sequence
            return editor.transpose(sequence, [1, 0, 2]) if axis else sequence
    return None

"""Finds the steps of a cell that start from a given state."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from ..editor import Editor
from .cells import Cell, Matcher
from .terms import Leaf, Mask, NotACellError, Terms
from .tracer import Tracer
from .values import beneath_views, width

# Stands for zeros where a value's name is expected.
ZEROS = ""


@dataclass
class Step:
    cell: Cell
    x: str
    h: str
    c: str | None
    mask: str | None
    # Whether a true mask is what skips the step.
    inverted: bool
    # The values that are the new h or c. Each maps to what it is instead in a row that the mask skips.
    new_h: dict[str, str] = field(default_factory=dict)
    new_c: dict[str, str] = field(default_factory=dict)
    # The values that are the new h whatever the mask says.
    unmasked: list[str] = field(default_factory=list)

    def states(self, part: str) -> list[str]:
        """The values that the next step can take as "h" or as "c"."""
        results, old = (self.new_h, self.h) if part == "h" else (self.new_c, self.c)
        return [name for name, skipped in results.items() if self.mask is None or skipped == old]


class _Widths(dict[str, int]):
    def __init__(self, editor: Editor) -> None:
        super().__init__()
        self._editor = editor

    def __missing__(self, name: str) -> int:
        return width(self._editor, name)


class StepFinder:
    """Looks among the nodes that the graph had when its editor was made."""

    def __init__(self, editor: Editor, fillings: Mapping[str, float | None]) -> None:
        self.editor, self._fillings = editor, fillings
        self.widths = _Widths(editor)
        self._order = {id(node): rank for rank, node in enumerate(editor.graph.nodes)}

    def steps_from(self, state: str) -> list[Step]:
        """Every reading of what follows the state as a cell. An LSTM's gate, for one, also reads as a plain RNN."""
        try:
            tracer = Tracer(self.editor, state, self._fillings)
        except NotACellError:
            return []
        matcher, reached = Matcher(tracer.state, self.widths), tracer.follow(self._order)
        values = {name: terms for name, terms in reached.items() if beneath_views(self.editor, name) == name}
        masks = {factor for terms in values.values() for factor in terms.factors() if isinstance(factor, Mask)}
        steps = _steps(matcher, {name: (terms, ZEROS) for name, terms in values.items()}, None, False)
        for mask in sorted(masks, key=lambda mask: mask.name):
            for inverted in (False, True):
                cases = self._cases(values, mask, inverted)
                for step in _steps(matcher, cases, mask.name, inverted):
                    new = cases[next(iter(step.new_h))][0]
                    step.unmasked = [name for name, terms in values.items() if terms.equals(new)]
                    steps.append(step)
        return steps

    def _cases(self, values: Mapping[str, Terms], mask: Mask, inverted: bool) -> dict[str, tuple[Terms, str]]:
        """What each value is in a row that takes the step, and what it is in one that does not."""
        cases = {}
        for name, terms in values.items():
            with suppress(NotACellError):
                change, if_false = terms.divided(mask)
                taken, skipped = (if_false, if_false + change) if inverted else (if_false + change, if_false)
                leaf = skipped.lone_factor()
                if change and not skipped:
                    cases[name] = taken, ZEROS
                elif change and isinstance(leaf, Leaf) and leaf.columns == range(self.widths[leaf.name]):
                    cases[name] = taken, leaf.name
        return cases


def _steps(matcher: Matcher, cases: Mapping[str, tuple[Terms, str]], mask: str | None, inverted: bool) -> list[Step]:
    def equal_to(wanted: Terms | None) -> dict[str, str]:
        return {name: other for name, (terms, other) in cases.items() if wanted and terms.equals(wanted)}

    steps: list[Step] = []
    for name, (terms, _) in cases.items():
        if not any(name in step.new_h for step in steps) and (found := matcher.match(terms)):
            c = found.memory.name if found.memory else None
            new_h, new_c = equal_to(terms), equal_to(found.new_memory)
            steps.append(Step(found.cell, found.x, matcher.h.name, c, mask, inverted, new_h, new_c))
    return steps

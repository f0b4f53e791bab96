"""Recovers what a model meant from what its exporter wrote: native recurrent layers, and free lengths."""

from collections import Counter

from ..editor import rewrite
from ..program import Node, Program
from .fixed import FIXED_LENGTHS
from .frozen import repair_reshapes
from .loops import LOOPS
from .pairs import PAIRS
from .projections import PROJECTIONS
from .reversals import REVERSALS
from .unrolled import unrolled_pass
from .values import most_uses_of_a_matrix

__all__ = ["lift_cells", "repair_frozen_lengths"]


def repair_frozen_lengths(program: Program) -> None:
    if _nodes(program, "reshape"):
        repair_reshapes(program)
    rewrite(program, [FIXED_LENGTHS])
    program.notes = list(dict.fromkeys(program.notes))


def lift_cells(program: Program) -> None:
    if _nodes(program, "loop") or most_uses_of_a_matrix(program, _nodes(program, "dense")) > 1:
        rewrite(program, [LOOPS, unrolled_pass()])
    one_way = any(node.attrs["direction"] != "bidirectional" for node in _nodes(program, "recurrent"))
    if one_way or _nodes(program, "reverse_sequence"):
        for lifts in (REVERSALS, PROJECTIONS, PAIRS):
            rewrite(program, [lifts])
    repeats = Counter(program.notes)
    program.notes = [note if count == 1 else f"{note[:-1]} ({count} times)." for note, count in repeats.items()]


def _nodes(program: Program, op: str) -> list[Node]:
    return [node for graph in program.graph.walk() for node in graph.nodes if node.op == op]

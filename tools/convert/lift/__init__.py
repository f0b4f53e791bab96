"""Recovers what a model meant from what its exporter wrote: native recurrent layers, and free lengths."""

from collections import Counter

from ..editor import rewrite
from ..program import Program
from .fixed import FIXED_LENGTHS
from .frozen import repair_reshapes
from .loops import LOOPS
from .pairs import PAIRS
from .projections import PROJECTIONS
from .reversals import REVERSALS
from .unrolled import unrolled_pass

__all__ = ["lift_cells", "repair_frozen_lengths"]


def repair_frozen_lengths(program: Program) -> None:
    repair_reshapes(program)
    rewrite(program, [FIXED_LENGTHS])
    program.notes = list(dict.fromkeys(program.notes))


def lift_cells(program: Program) -> None:
    for lifts in ([LOOPS, unrolled_pass()], [REVERSALS], [PROJECTIONS], [PAIRS]):
        rewrite(program, lifts)
    repeats = Counter(program.notes)
    program.notes = [note if count == 1 else f"{note[:-1]} ({count} times)." for note, count in repeats.items()]

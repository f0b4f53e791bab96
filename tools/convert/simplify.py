"""Brings a program to the plain form that the lifts and the fusions start from."""

from .editor import rewrite
from .passes import control, identities, initial_states, shape_arithmetic
from .program import Program
from .prune import prune

# Any rewrite also folds constants and shares common subexpressions.
SIMPLIFICATIONS = (identities.PASS, shape_arithmetic.PASS, initial_states.PASS, control.PASS)


def simplify(program: Program) -> None:
    rewrite(program, SIMPLIFICATIONS)
    prune(program)

"""The optional passes, and the order in which they run."""

from collections import Counter
from collections.abc import Collection

from .editor import rewrite
from .passes import (
    activations,
    convolutions,
    hoisting,
    last_state,
    layer_norm,
    layout,
    lookup,
    merges,
    negative_indices,
    recurrent_layout,
    scales,
    splices,
    views,
    written_out,
)
from .program import Program
from .simplify import SIMPLIFICATIONS

# The passes of a stage run together until none applies. An earlier stage's patterns would not survive a later one.
_STAGES = (
    (written_out.PASS, layer_norm.PASS, last_state.PASS, recurrent_layout.PASS, merges.PASS, views.PASS),
    (scales.PASS, activations.PASS, splices.PASS, hoisting.PASS, negative_indices.PASS, views.PASS),
    (layout.PASS, recurrent_layout.PASS, merges.PASS, views.PASS),
    (
        scales.PASS,
        convolutions.PASS,
        lookup.PASS,
        activations.PASS,
        views.PASS,
        views.RESHAPE_CHAINS,
        last_state.ONE_STEP,
    ),
)
FUSIONS = tuple(dict.fromkeys(rules.name for stage in _STAGES for rules in stage))


def fuse(program: Program, names: Collection[str]) -> None:
    for stage in _STAGES:
        chosen = [rules for rules in stage if rules.name in names]
        if chosen:
            rewrite(program, [*SIMPLIFICATIONS, *chosen])
    program.fusions = Counter({name: count for name, count in program.fusions.items() if name in FUSIONS})

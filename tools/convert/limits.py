"""Bounds on the work that a conversion may be asked to do."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    # Graphs and function calls, one inside another.
    max_graph_depth: int = 32
    # With functions written out at each call.
    max_nodes: int = 500_000
    # What constant folding may make in all, beyond FOLDS_PER_WEIGHT times the size of the model's weights.
    max_folded_bytes: int = 256 << 20


# Exporters rearrange weights in several steps, each of which is a copy.
FOLDS_PER_WEIGHT = 16

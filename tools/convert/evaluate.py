"""Runs any graph of a program on the core."""

from collections.abc import Mapping

import numpy as np

import brnn_rt

from .program import Array, Graph, Port, Program
from .shapes import Fact, analyse, core_dtype
from .writer import serialise


def load_graph(
    program: Program, graph: Graph, dtypes: list[str], limits: brnn_rt.Limits | None = None
) -> brnn_rt.Model:
    """The graph as a model whose inputs have these types and any shapes."""
    facts = analyse(program, graph, [Fact(dtype) for dtype in dtypes])
    alone = Program(
        inputs=[Port(name, dtype, None) for name, dtype in zip(graph.inputs, dtypes, strict=True)],
        outputs=[Port(str(index), facts[name].dtype, None) for index, name in enumerate(graph.outputs)],
        graph=graph,
        constants=program.constants,
        scales=program.scales,
        precision=program.precision,
    )
    return brnn_rt.load(serialise(alone), threads=1, limits=limits)


def evaluate(
    program: Program, graph: Graph, feeds: Mapping[str, Array], limits: brnn_rt.Limits | None = None
) -> list[Array]:
    """The graph's outputs, as float32, int64 or bool."""
    arrays = {name: np.asarray(feeds[name]) for name in graph.inputs}
    model = load_graph(program, graph, [core_dtype(array.dtype) for array in arrays.values()], limits)
    return list(model.run(arrays).values())

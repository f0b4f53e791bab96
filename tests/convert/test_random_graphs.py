"""Random graphs give ONNX Runtime's answers, with any choice of fusions."""

import numpy as np
from conftest import assert_close, run_onnxruntime
from hypothesis import given, settings
from hypothesis import strategies as st
from random_graphs import RandomGraph

import brnn_rt
from brnn_rt.tools.convert.conversion import build_program
from brnn_rt.tools.convert.evaluate import evaluate
from brnn_rt.tools.convert.fusions import FUSIONS
from brnn_rt.tools.convert.program import Graph
from brnn_rt.tools.convert.shapes import analyse
from brnn_rt.tools.convert.writer import serialise


def check_facts(program, feeds):
    """Each known size is the real one, and each symbolic size has one value."""
    names = [name for node in program.graph.nodes for name in node.outputs if name]
    arrays = evaluate(program, Graph(program.graph.inputs, names, program.graph.nodes), feeds)
    facts, seen = analyse(program), {}
    for name, array in zip(names, arrays, strict=True):
        assert facts[name].dtype == array.dtype.name
        pairs = [
            *zip(facts[name].shape, array.shape, strict=True),
            *zip(facts[name].values or (), np.ravel(array), strict=False),
        ]
        for size, real in pairs:
            assert size is None or real == (size if isinstance(size, int) else seen.setdefault(size, real))


def check_graph(seed, fusions):
    graph = RandomGraph(seed)
    program = build_program(graph.model, fusions=fusions)
    model = brnn_rt.load(serialise(program), threads=1)
    for feeds in (graph.feeds(3, 7), graph.feeds(1, 1)):
        for got, want in zip(model.run(feeds).values(), run_onnxruntime(graph.model, feeds), strict=True):
            assert_close(got, want, 5e-5)
        check_facts(program, feeds)


@settings(max_examples=150)
@given(st.integers(0, 2**32))
def test_with_all_fusions(seed):
    check_graph(seed, FUSIONS)


@settings(max_examples=60)
@given(st.integers(0, 2**32), st.sets(st.sampled_from(FUSIONS)))
def test_with_some_fusions(seed, fusions):
    check_graph(seed, fusions)

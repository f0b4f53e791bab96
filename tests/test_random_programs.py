"""Random nodes and graphs against float64 NumPy, on every instruction set that this machine can run."""

import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from random_programs import STEPS, graphs, single_nodes
from random_programs.sketch import examples

import brnn_rt

TOLERANCES = {"fp32": 1e-5, "int16": 1e-3, "int8": 8e-2}
LAYERS = ["recurrent", "wide_recurrent", "dense", "conv"]
THREADED = ["unary", "binary", "where", "reduce", "softmax", "normalise", "transpose", "strided_slice", "pad", "gather"]


@pytest.mark.parametrize("step", STEPS)
@examples(20)
@given(data=st.data())
def test_a_node_matches_numpy(step, data):
    data.draw(single_nodes(STEPS[step])).check(TOLERANCES["fp32"])


@pytest.mark.parametrize("precision", TOLERANCES)
@pytest.mark.parametrize("step", LAYERS)
@examples(30)
@given(data=st.data())
def test_a_layer_matches_numpy_in_each_precision(step, precision, data):
    data.draw(single_nodes(STEPS[step], precision=precision)).check(TOLERANCES[precision])


@pytest.mark.parametrize("step", THREADED + LAYERS)
@examples(10)
@given(data=st.data())
def test_a_large_node_is_right_and_the_same_on_any_number_of_threads(step, data):
    sketch = data.draw(single_nodes(STEPS[step], max_elements=400_000))
    for alone, shared in zip(sketch.check(TOLERANCES["fp32"]), sketch.run(threads=3), strict=True):
        np.testing.assert_array_equal(shared, alone)


@examples(100)
@given(graphs())
def test_a_graph_matches_numpy(sketch):
    sketch.check(10 * TOLERANCES["fp32"])


@pytest.mark.parametrize("isa", [isa for isa in brnn_rt.available_isas() if isa != brnn_rt.isa()])
def test_every_other_instruction_set_passes_too(isa):
    command = [sys.executable, "-m", "pytest", "-xq", "-p", "no:cacheprovider", __file__, "-k", "not instruction_set"]
    run = subprocess.run(command, env=os.environ | {"BRNN_ISA": isa}, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout + run.stderr

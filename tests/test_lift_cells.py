"""Cells that are written as a Loop or unrolled, against ONNX Runtime on the graph as written."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from conftest import Net
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from lifted import Converted, frames
from onnx import TensorProto, helper
from written_cells import Spelling, written

from brnn_rt.tools.convert.lift import layer

SPELLINGS = st.builds(
    Spelling,
    cell=st.sampled_from(["lstm", "peephole", "gru", "gru_reset_before", "rnn"]),
    unrolled=st.sampled_from([None, None, 3, 4]),
    width=st.integers(1, 4),
    units=st.integers(1, 4),
    batch=st.sampled_from([None, 1, 4]),
    gate=st.sampled_from(["Sigmoid", "HardSigmoid", "KerasHardSigmoid", "MinMax"]),
    activation=st.sampled_from(["Tanh", "Relu", "Softsign", "Identity", "KerasHardSigmoid"]),
    wide=st.booleans(),
    backwards=st.booleans(),
    given_states=st.booleans(),
    mask=st.sampled_from([None, "where", "blend"]),
    masked_output=st.sampled_from(["zero", "previous", "state"]),
)


@settings(max_examples=100)
@given(SPELLINGS)
def test_every_spelling_is_lifted(spelling):
    # The native layer never puts out a given state.
    assume(not (spelling.mask and spelling.given_states and spelling.masked_output == "state"))
    converted = Converted(written(spelling))
    assert converted.layers == spelling.kind + "<>"[not spelling.backwards]
    assert "dense" not in converted.ops
    assert "Lifted" in converted.notes
    for size in (1, 1), (6, 3):
        converted.assert_as_written(spelling.feeds(*size))


@pytest.mark.parametrize(
    "spelling",
    [
        *(Spelling(twist=twist) for twist in ("clipped", "one_short", "capped", "stops_early", "stutter")),
        Spelling(twist="clipped", unrolled=4),
        Spelling(twist="changing_weights", unrolled=4, given_states=True),
        Spelling(twist="memory_unmasked", mask="where"),
        Spelling("gru", twist="gates"),
        Spelling("peephole", twist="old_peephole"),
        Spelling("gru", mask="blend", masked_output="state", given_states=True),
    ],
    ids=lambda spelling: spelling.twist or "given_state_as_output",
)
def test_a_near_miss_runs_as_written(spelling):
    converted = Converted(written(spelling))
    assert "recurrent" not in converted.ops
    converted.assert_as_written(spelling.feeds(30, 3))


@pytest.mark.parametrize("twist", ["memory_unmasked", None])
def test_unrolled_masks_that_no_layer_has_keep_their_results(twist):
    spelling = Spelling(unrolled=4, mask="where", masked_output="state", given_states=True, twist=twist)
    Converted(written(spelling)).assert_as_written(spelling.feeds(4, 16))


@pytest.mark.parametrize("unrolled", [None, 4])
def test_the_numerical_check_stops_a_wrong_lift(unrolled, monkeypatch):
    add_to = layer.Layer.add_to

    def add_with_wrong_bias(self, editor):
        return add_to(replace(self, cell=replace(self.cell, bias=self.cell.bias + 0.01)), editor)

    monkeypatch.setattr(layer.Layer, "add_to", add_with_wrong_bias)
    spelling = Spelling(unrolled=unrolled)
    converted = Converted(written(spelling))
    assert "recurrent" not in converted.ops
    converted.assert_as_written(spelling.feeds(5, 2))


def test_a_chaotic_cell_passes_the_check():
    spelling = Spelling("rnn", unrolled=120, units=32, gain=0.8)
    assert Converted(written(spelling)).layers == "rnn>"


def test_masked_steps_are_never_read():
    spelling = Spelling(mask="blend")
    model, feeds = Converted(written(spelling)).model, spelling.feeds(9, 3)
    spoiled = feeds | {"x": np.where(feeds["mask"], feeds["x"], np.nan)}
    for got, want in zip(model.run(spoiled).values(), model.run(feeds).values(), strict=True):
        np.testing.assert_array_equal(got, want)


def test_wide_layers_that_are_no_cell_cost_little_memory():
    net = Net()
    a, b, weights = net.input("a", ["B", 6000]), net.input("b", ["B", 6000]), net.weights(6000, 4)
    model = net.model(net.MatMul(a, weights), net.MatMul(b, weights), net.Tanh(net.Add(a, b)))
    tracemalloc.start()
    try:
        assert not Converted(model).layers
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("backwards", [0, 1])
def test_a_scan_is_lifted(backwards):
    net, body = Net(), Net(prefix="body_")
    h, x = body.input("h", [None, 4]), body.input("frame", [None, 3])
    new = body.Tanh(body.Gemm(x, body.weights(3, 4), body.MatMul(h, body.weights(4, 4))))
    graph = body.graph(new, body.Identity(new))
    for value in graph.output:
        value.type.CopyFrom(helper.make_tensor_type_proto(TensorProto.FLOAT, None))
    inputs = net.input("state", ["B", 4]), net.input("x", ["T", "B", 3])
    directions = {"scan_input_directions": [backwards], "scan_output_directions": [backwards]}
    converted = Converted(net.model(*net.Scan(*inputs, body=graph, num_scan_inputs=1, outputs=2, **directions)))
    assert (converted.layers, converted.reverses) == ("rnn" + "><"[backwards], False)
    converted.assert_as_written({"state": frames(net, 2, 4), "x": frames(net, 6, 2, 3)})

"""Graphs that declare a free length, but hold that of the example that they were exported with."""

import numpy as np
import pytest
from conftest import Case, Net, assert_close, run_onnxruntime
from lifted import FIXTURES, Converted, frames
from onnx import TensorProto, helper

import brnn_rt

EXAMPLE = 7


def build(target, head=lambda net, y: y, batch_first=False, declared=None):
    """A BiGRU whose directions are merged by a reshape to `target`."""
    net = Net()
    x = net.input("x", ["B", "T", 3] if batch_first else ["T", "B", 3])
    y = net.recurrent("GRU", net.Transpose(x, perm=[1, 0, 2]) if batch_first else x, 3, 4)
    model = net.model(
        head(net, net.Reshape(net.Transpose(y, perm=[2, 0, 1, 3] if batch_first else [0, 2, 1, 3]), target))
    )
    if declared:
        model.graph.output[0].type.CopyFrom(helper.make_tensor_type_proto(TensorProto.FLOAT, declared))
    return model


def feeds(steps, batch_first=False):
    return {"x": frames(Net(), *((2, steps) if batch_first else (steps, 2)), 3)}


@pytest.mark.parametrize(
    ("target", "batch_first", "declared"),
    [
        ([EXAMPLE, -1, 8], False, None),
        ([EXAMPLE, 0, 8], False, None),
        ([EXAMPLE, 2, 8], False, None),
        ([0, EXAMPLE, 8], True, None),
        ([-1, EXAMPLE, 8], True, ["B", EXAMPLE, 8]),
        ([0, EXAMPLE, -1], True, ["B", EXAMPLE, 8]),
    ],
)
def test_a_frozen_length_is_repaired(target, batch_first, declared):
    converted = Converted(build(target, batch_first=batch_first, declared=declared))
    assert "Repaired" in converted.notes
    for steps in (1, EXAMPLE, 2 * EXAMPLE):
        (want,) = run_onnxruntime(build([0, 0, 8], batch_first=batch_first), feeds(steps, batch_first))
        assert_close(converted.model(feeds(steps, batch_first)["x"]), want)
    assert converted.model(feeds(0, batch_first)["x"]).shape == ((2, 0, 8) if batch_first else (0, 2, 8))


def test_the_summary_tells_of_the_repair(tmp_path):
    assert "length 7 was frozen" in str(brnn_rt.convert(build([EXAMPLE, -1, 8]), tmp_path / "model.brnn"))


@pytest.mark.parametrize(
    "head",
    [
        lambda net, y: net.Gather(y, EXAMPLE - 1, axis=0),
        lambda net, y: net.Slice(y, [1], [EXAMPLE], [0]),
        lambda net, y: net.Div(net.ReduceSum(y, [0]), float(EXAMPLE)),
        lambda net, y: net.Div(net.ReduceSum(y, [0]), net.Cast(net.Gather(net.Shape(y), 0), to=TensorProto.FLOAT)),
        lambda net, y: net.Add(y, net.weights(EXAMPLE, 1, 8)),
        lambda net, y: net.Reshape(net.Transpose(y, perm=[1, 0, 2]), [-1, EXAMPLE * 8]),
    ],
    ids=["last_by_position", "slice_to_length", "mean", "folded_length", "position_table", "flatten"],
)
def test_a_graph_that_relies_on_the_example_is_refused_at_other_lengths(head):
    converted = Converted(build([EXAMPLE, -1, 8], head))
    converted.assert_as_written(feeds(EXAMPLE))
    for steps in (1, 2 * EXAMPLE):
        with pytest.raises(brnn_rt.InputError, match="axis 0 of input 'x' must have length 7"):
            converted.model.run(feeds(steps))


def test_a_flattened_sequence_never_comes_out_as_more_rows():
    converted = Converted(build([-1, EXAMPLE * 8], batch_first=True, declared=["B", EXAMPLE * 8]))
    converted.assert_as_written(feeds(EXAMPLE, True))
    with pytest.raises(brnn_rt.InputError, match="axis 1 of input 'x' must have length 7"):
        converted.model.run(feeds(2 * EXAMPLE, True))


@pytest.mark.parametrize(
    ("target", "declared"),
    [([-1, 8], ["B", 8]), ([0, -1, 16], ["B", "T", 16]), ([-1, 2, 8], ["chunks", 2, 8]), ([1, -1, 8], None)],
    ids=["all_frames", "stacked_frames", "chunks", "one_row"],
)
def test_a_reshape_that_regroups_steps_on_purpose_is_kept(target, declared):
    converted = Converted(build(target, batch_first=True, declared=declared))
    assert not converted.notes
    for steps in (2, 6):
        converted.assert_as_written(feeds(steps, True))


def test_traced_steps_never_drop_the_rest_of_a_longer_input():
    model = Converted(Case(FIXTURES / "exports/torch_traced_cells").model).model
    with pytest.raises(brnn_rt.InputError, match="axis 1 of input 'x' must have length 7"):
        model(np.zeros((2, 9, 5), np.float32))


def test_a_frozen_length_is_repaired_through_attention_heads():
    def split_heads(net, y, steps):
        batch = net.Gather(net.Shape(y), [1])
        rows = net.Reshape(y, net.Concat(steps, net.Mul(batch, 2), [4], axis=0))
        rows = net.Transpose(rows, perm=[1, 0, 2])
        return net.Reshape(rows, net.Concat(batch, [2], net.Gather(net.Shape(rows), [1]), [4], axis=0))

    converted = Converted(build([0, 0, 8], lambda net, y: split_heads(net, y, [EXAMPLE])))
    free = build([0, 0, 8], lambda net, y: split_heads(net, y, net.Gather(net.Shape(y), [0])))
    for steps in (1, 2 * EXAMPLE):
        assert_close(converted.model(feeds(steps)["x"]), run_onnxruntime(free, feeds(steps))[0])


def test_one_sequence_cut_into_halves_is_kept():
    net = Net()
    y = net.torch_layer("GRU", net.input("x", ["T", 1, 3]), 3, 4)
    converted = Converted(net.model(net.Reshape(net.Tanh(y), [2, -1, 8])))
    converted.assert_as_written({"x": frames(net, 6, 1, 3)})

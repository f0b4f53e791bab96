"""Rows of different lengths: each has the result that it would have alone."""

from functools import cache

import numpy as np
import pytest
from conftest import Net, assert_close, corpus_cases, run_onnxruntime
from hypothesis import given, settings
from hypothesis import strategies as st
from stream_support import load, noise

import brnn_rt


def reader(rows="B", length="T"):
    """A strided front end and two layers on [B, 3, T], with a sequence, a final state and a pooled head."""
    net = Net()
    x = net.Conv(net.input("x", [rows, 3, length]), net.weights(6, 3, 3), net.weights(6), pads=[1, 1], strides=[2])
    y = net.torch_layer("LSTM", net.Transpose(net.Relu(x), perm=[2, 0, 1]), 6, 5)
    y, h = net.recurrent("GRU", y, 10, 4, outputs=2)
    y = net.Reshape(net.Transpose(y, perm=[2, 0, 1, 3]), [0, -1 if length == "T" else (length + 1) // 2, 8])
    return net.model(y=y, h=h, pooled=net.MatMul(net.ReduceMean(y, axes=[1], keepdims=0), net.weights(8, 3)))


@cache
def loaded(precision=None, threads=1):
    return load(reader(), precision, threads)


lengths = st.lists(st.integers(1, 30), min_size=1, max_size=40)


@settings(max_examples=40)
@given(st.sampled_from(["fp32", "int16", "int8"]), st.integers(1, 2), lengths)
def test_run_many_gives_the_bits_of_single_calls(precision, threads, lengths):
    model = loaded(precision, threads)
    sequences = [noise(1 + index % 3 // 2, 3, length, seed=index) for index, length in enumerate(lengths)]
    for got, x in zip(model.run_many(sequences), sequences, strict=True):
        for output, want in zip(got, model(x), strict=True):
            np.testing.assert_array_equal(output, want, strict=True)


def assert_rows_as_alone(model, lengths):
    x = noise(len(lengths), 3, 30)
    for row, length in enumerate(lengths):
        x[row, :, length:] = np.nan
    got = model.run({"x": x}, lengths=lengths)
    assert got["y"].shape == (len(lengths), 15, 8)
    for row, length in enumerate(lengths):
        y, h, pooled = run_onnxruntime(reader(), {"x": x[row : row + 1, :, :length]})
        assert_close(got["y"][row], np.pad(y[0], [(0, 15 - y.shape[1]), (0, 0)]))
        assert_close(got["h"][:, row], h[:, 0])
        assert_close(got["pooled"][row], pooled[0])


@settings(max_examples=15)
@given(lengths.map(lambda values: values[:5]))
def test_padding_is_never_read(lengths):
    assert_rows_as_alone(loaded(), lengths)


@pytest.mark.parametrize(("rows", "length"), [(3, "T"), ("B", 30), (3, 30)])
def test_lengths_with_declared_sizes(rows, length):
    assert_rows_as_alone(load(reader(rows, length)), [30, 7, 12])


@pytest.mark.parametrize("length", ["T", 9])
@pytest.mark.parametrize("is_shared", [False, True])
def test_the_last_step_is_each_rows_own(length, is_shared):
    def build(length):
        net = Net()
        y = net.torch_layer("LSTM", net.input("x", [length, "B", 3]), 3, 4)
        last = net.Gather(y, -1)
        return net.model(last=net.Add(last, net.ReduceMax(y, axes=[0], keepdims=0)) if is_shared else last)

    x, lengths = noise(9, 3, 3), [9, 2, 5]
    want = [run_onnxruntime(build("T"), {"x": x[:n, [row]]})[0][0] for row, n in enumerate(lengths)]
    assert_close(load(build(length)).run({"x": x}, lengths=lengths)["last"], want)


def test_rows_through_a_loop_that_is_no_cell():
    net, body = Net(), Net(prefix="body")
    x = net.input("x", ["T", "B", 3])
    step, condition = body.input("step", [], np.int64), body.input("go", [], bool)
    largest = body.Max(body.input("so_far", ["B", 3]), body.Gather(x, step))
    graph = body.graph(body.Identity(condition), largest, body.Neg(largest))
    last, each = net.Loop(net.Gather(net.Shape(x), 0), None, net.Gather(x, 0), body=graph, outputs=2)
    frames, lengths = noise(6, 3, 3), [6, 2, 4]
    got = load(net.model(last=last, each=each)).run({"x": frames}, lengths=lengths)
    assert_close(got["last"], [frames[:n, row].max(0) for row, n in enumerate(lengths)])
    assert_close(got["each"], -np.maximum.accumulate(frames) * (np.arange(6)[:, None] < lengths)[..., None])


def test_a_lengths_input_and_initial_states():
    net = Net()
    inputs = net.input("x", ["T", "B", 3]), net.input("n", ["B"], np.int32), net.input("h0", [2, "B", 4])
    y, h = net.recurrent("GRU", inputs[0], 3, 4, *inputs[1:], outputs=2)
    model = load(net.model(y=y, h=h))
    feeds, lengths = {"x": noise(9, 4, 3), "h0": noise(2, 4, 4)}, np.array([9, 0, 4, 1])
    want = model.run(feeds | {"n": lengths})
    sequences = [(feeds["x"][: row + 6, [row]], [min(lengths[row], 6)], feeds["h0"][:, [row]]) for row in range(4)]
    for name, got in model.run(feeds, lengths=lengths).items():
        np.testing.assert_array_equal(got, want[name])
    for got, sequence in zip(model.run_many(sequences), sequences, strict=True):
        np.testing.assert_array_equal(got[0], model(*sequence)[0])


def test_errors_name_the_row():
    model, x = loaded(), noise(2, 3, 8)
    for call, message in [
        (lambda: model.run({"x": x}, lengths=[8, 77]), "row 1 has length 77, expected 0 to 8 steps"),
        (lambda: model.run({"x": x}, lengths=[8]), "one for each of 2 rows"),
        (lambda: model.run({"x": x}, lengths=[1.5, 2]), "'lengths': expected int64, got float64"),
        (lambda: model.run({"x": x[0]}, lengths=[1, 2]), "'x': expected shape"),
        (lambda: model.run_many([x, x[:, :2]]), "sequence 1: input 'x': expected shape"),
        (lambda: model.run_many([x, (x, x)]), "sequence 1: expected a tuple or a dict"),
        (lambda: model.run_many(7), "expected a list of sequences"),
    ]:
        with pytest.raises(brnn_rt.InputError, match=message):
            call()
    assert model.run_many([]) == []


def test_a_bad_token_in_joined_rows_names_its_sequence():
    net = Net()
    words = net.Gather(net.weights(10, 8), net.input("ids", ["T", "B"], np.int64))
    model = load(net.model(y=net.torch_layer("LSTM", words, 8, 4)))
    with pytest.raises(brnn_rt.InputError, match=r"sequence 1: input 'ids'.*137"):
        model.run_many([[[1], [2]], [[137]], [[3], [4], [5]]])


@pytest.mark.parametrize("case", corpus_cases("exports/*"))
def test_corpus_rows_are_as_alone(case):
    if case.settings.get("may_refuse"):
        pytest.skip("the model may be refused")
    model, sets = brnn_rt.load(case.model, threads=1), case.data()
    for got, (_, want) in zip(model.run_many([feeds for feeds, _ in sets] * 2), sets * 2, strict=True):
        for output, port in zip(got if len(model.outputs) > 1 else [got], model.outputs, strict=True):
            assert_close(output, want[port.name], case.settings["tolerance"])

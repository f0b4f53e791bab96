"""Wrong use of a stream gets an error that names the cause, and loses nothing."""

import copy
import gc
import pickle
import subprocess
import sys
import threading

import numpy as np
import pytest
from conftest import Net
from hypothesis import given, settings
from hypothesis import strategies as st
from stream_support import Stack, load, noise, stream_all

import brnn_rt
from brnn_rt.tools.convert.conversion import build_program
from brnn_rt.tools.convert.writer import serialise

X = noise(20, 2, Stack.WIDTH)


@pytest.fixture(scope="module")
def model():
    return load(Stack("LSTM", ["bidirectional"] * 2).onnx)


@pytest.mark.parametrize(
    ("window", "message"),
    [
        ({"chunk": 0}, "chunk is 0"),
        ({"chunk": -3}, "chunk is -3"),
        ({"chunk": 2.5}, "chunk is 2.5"),
        ({"lookahead": -1}, "lookahead is -1"),
        ({"history": -1}, "history is -1"),
        ({"blend": True}, "blend needs a history"),
        ({"inputs": {"x": X}}, "'x' has a time axis"),
        ({"inputs": {"z": X}}, "unknown input 'z'"),
    ],
)
def test_wrong_settings(model, window, message):
    with pytest.raises(brnn_rt.InputError, match=message):
        model.stream(**window)


def test_a_model_with_no_time_in_its_outputs():
    net = Net()
    model = load(net.model(y=net.ReduceMean(net.torch_layer("GRU", net.input("x", ["T", "B", 3]), 3, 2), axes=[0])))
    with pytest.raises(brnn_rt.InputError, match="cannot stream: none of its outputs has a time axis"):
        model.stream()


@pytest.mark.parametrize(
    ("blocks", "message"),
    [
        ((X[:, :, :2],), r"'x': expected shape \[any, any, 3\], got \[20, 2, 2\]"),
        ((X[:, :1],), r"'x' has shape \[20, 1, 3\]; after the earlier blocks, expected \[20, 2, 3\]"),
        ((X[0],), "'x': expected shape"),
        ((X.astype(int),), "'x': expected float32, got int64"),
        ((None,), "'x' is missing"),
        ((), "a block for each of"),
        ((X, X), "a block for each of"),
        (({"z": X},), "unknown input 'z'"),
    ],
)
def test_a_refused_push_leaves_the_stream_as_it_was(model, blocks, message):
    stream = model.stream(4, 2)
    first = stream.push(X[:7])
    with pytest.raises(brnn_rt.InputError, match=message):
        stream.push(*blocks)
    got = np.concatenate([first, stream.push(X[7:]), stream.flush()])
    np.testing.assert_array_equal(got, stream_all(stream, X))


@pytest.mark.parametrize("entries", [10, 5000])
def test_a_bad_token_is_refused_as_it_arrives(entries):
    net = Net()
    words = net.Gather(net.weights(entries, 8), net.input("ids", ["T", "B"], np.int64))
    stream = load(net.model(y=net.torch_layer("LSTM", words, 8, 4))).stream(8, 4)
    ids = np.arange(20)[:, None] % 10
    first = stream.push(ids[:2])
    with pytest.raises(brnn_rt.InputError, match=f"'ids'.*7777.*{entries}"):
        stream.push([[7777]])
    np.testing.assert_array_equal(np.concatenate([first, stream_all(stream, ids[2:])]), stream_all(stream, ids))


def test_a_refused_push_many_changes_no_stream(model):
    streams = [model.stream(4, 2) for _ in range(3)]
    states = [stream.push(X[:5]).size or stream.save() for stream in streams]
    other = load(Stack("LSTM", ["bidirectional"]).onnx).stream()
    for members, blocks, message in [
        (streams, [X, X, X[:, :1]], "stream 2: the block for input 'x' has shape"),
        (streams, [X, X], "a block for each of 3 streams, got 2"),
        ([*streams, streams[1]], [X] * 4, "stream 3: it is the same as stream 1"),
        ([*streams, other], [X] * 4, "stream 3: it is not a stream of this model"),
    ]:
        with pytest.raises(brnn_rt.InputError, match=message):
            model.push_many(members, blocks)
        assert [stream.save() for stream in streams] == states
    assert model.push_many([], []) == []


def test_reset_and_flush_start_a_new_sequence_of_any_shape(model):
    stream = model.stream(4, 2)
    assert stream.flush().shape == stream.peek().shape == (0, 1, 4)
    want = stream_all(stream, X[:, :1])
    stream.push(X)
    stream.reset()
    np.testing.assert_array_equal(stream_all(stream, X[:, :1]), want)
    assert stream_all(stream, X[:, :0]).shape == (20, 0, 4)


def test_nan_stays_in_its_own_stream(model):
    poisoned, clean = model.push_many([model.stream(4, 2), model.stream(4, 2)], [X * np.nan, X])
    assert np.isnan(poisoned).all()
    np.testing.assert_array_equal(clean, model.stream(4, 2).push(X))


def test_a_state_is_restored_only_where_it_belongs(model):
    stream = model.stream(4, 2)
    stream.push(X[:9])
    state = stream.save()
    for target, content, message in [
        (model.stream(5, 2), state, "another chunk"),
        (load(Stack("LSTM", ["bidirectional"] * 2).onnx, "int8").stream(4, 2), state, "another model or precision"),
        (stream, state[:-9], "damaged"),
        (stream, state[:99] + bytes([state[99] ^ 1]) + state[100:], "damaged"),
        (stream, b"", "no saved stream"),
        (stream, "text", "got str"),
    ]:
        with pytest.raises(brnn_rt.InputError, match=message):
            target.restore(content)
    copies = [copy.deepcopy(stream), pickle.loads(pickle.dumps(stream))]
    gc.collect()
    want = stream.push(X[9:])
    for each in copies:
        np.testing.assert_array_equal(each.push(X[9:]), want)


def test_a_stream_in_use_refuses_another_thread(model):
    stream, errors = model.stream(4, 2), []

    def intrude():
        try:
            stream.flush()
        except brnn_rt.InputError as error:
            errors.append(str(error))

    class SlowBlock:
        def __array__(self, dtype=None, copy=None):
            thread = threading.Thread(target=intrude)
            thread.start()
            thread.join()
            return X

    np.testing.assert_array_equal(stream.push(SlowBlock()), model.stream(4, 2).push(X))
    assert errors == ["the stream is in use by another call; a stream serves one thread at a time"]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_stays_flat_over_a_million_steps(model, tmp_path):
    (tmp_path / "model.brnn").write_bytes(model.to_bytes())
    script = """
import sys, numpy as np, brnn_rt
def pages():
    return int(open("/proc/self/statm").read().split()[1])
model, block = brnn_rt.load(sys.argv[1], threads=1), np.ones((100, 1, 3), np.float32)
for stream, pushes in (model.stream(32, 4), 10_000), (model.stream(32, 4, 4, True), 2000):
    for push in range(pushes):
        stream.push(block)
        if push == 500:
            before = pages()
    print(pages() - before)
"""
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path / "model.brnn"], timeout=120)
    assert max(map(int, printed.split())) < 64


def numbers_in(value):
    """The container and key of each number in a plan."""
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(item, dict | list):
            yield from numbers_in(item)
        elif isinstance(item, int):
            yield value, key


@pytest.fixture(scope="module")
def program():
    net = Net()
    x = net.Conv(net.input("x", ["B", 3, "T"]), net.weights(4, 3, 3), pads=[1, 1], strides=[2])
    x = net.MaxPool(net.InstanceNormalization(x, net.weights(4), net.weights(4)), kernel_shape=[2], pads=[1, 0])
    return build_program(net.model(y=net.torch_layer("LSTM", net.Transpose(x, perm=[2, 0, 1]), 4, 3)))


@settings(max_examples=300)
@given(st.data())
def test_a_wrong_number_in_the_plan_harms_nothing(program, data):
    places = list(numbers_in(program.time))
    container, key = places[data.draw(st.integers(0, len(places) - 1))]
    right, container[key] = container[key], data.draw(st.sampled_from([-(2**63), -2, -1, 0, 1, 2, 3, 9, 1024, 2**62]))
    content = serialise(program)
    container[key] = right
    try:
        stream = brnn_rt.load(content, threads=1).stream(2, 1, *data.draw(st.sampled_from([(), (3, True)])))
        result = [stream.push(noise(1, 3, 30)), stream.flush()]
    except brnn_rt.Error as error:
        assert str(error)
    else:
        assert all(frames.dtype == np.float32 for frames in result)

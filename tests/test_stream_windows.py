"""The rules for windows, on plain stacks of recurrent layers."""

from functools import cache

import numpy as np
import pytest
from conftest import assert_close, run_onnxruntime
from hypothesis import example, given, settings
from hypothesis import strategies as st
from stream_support import Stack, cut, load, noise, stream_all

BOTH, FORWARD, REVERSE = "bidirectional", "forward", "reverse"
STACKS = [
    ("LSTM", (BOTH,), None),
    ("LSTM", (BOTH, BOTH, BOTH), "LogSoftmax"),
    ("GRU", (BOTH, FORWARD), "Softmax"),
    ("RNN", (FORWARD, REVERSE, FORWARD), None),
    ("LSTM", (FORWARD, FORWARD), None),
]


@cache
def build(number, precision=None):
    stack = Stack(*STACKS[number])
    return stack, load(stack.onnx, precision)


numbers = st.integers(0, len(STACKS) - 1)
sizes = st.lists(st.integers(0, 9), max_size=12)
inputs = st.builds(noise, st.integers(0, 26), st.integers(1, 3), st.just(Stack.WIDTH), seed=st.integers(0, 9))


@st.composite
def windows(draw):
    history = draw(st.none() | st.integers(0, 9))
    return {
        "chunk": draw(st.integers(1, 7)),
        "lookahead": draw(st.integers(0, 9)),
        "history": history,
        "blend": history is not None and draw(st.booleans()),
    }


@settings(max_examples=150)
@example(1, {"chunk": 3, "lookahead": 0, "history": 2, "blend": True}, noise(9, 1, Stack.WIDTH), [])
@given(numbers, windows(), inputs, sizes)
def test_every_scheme_follows_the_rules(number, window, x, sizes):
    stack, model = build(number)
    assert_close(stream_all(model.stream(**window), x, sizes), stack.streamed(x, **window))


@given(numbers, st.sampled_from(["fp32", "int16", "int8"]), windows(), inputs, sizes)
def test_block_sizes_change_no_bit(number, precision, window, x, sizes):
    stream = build(number, precision)[1].stream(**window)
    np.testing.assert_array_equal(stream_all(stream, x, sizes), stream_all(stream, x))


@pytest.mark.parametrize("number", range(len(STACKS)))
@pytest.mark.parametrize("lookahead", [23, 10**30])
def test_lookahead_past_the_end_is_the_whole_run(number, lookahead):
    (stack, model), x = build(number), noise(23, 2, Stack.WIDTH)
    assert_close(stream_all(model.stream(4, lookahead), x, [5, 5]), run_onnxruntime(stack.onnx, {"x": x})[0])


@given(st.integers(1, 7), st.integers(0, 3), inputs, sizes)
def test_a_forward_model_streams_exactly(chunk, lookahead, x, sizes):
    model = build(4)[1]
    np.testing.assert_array_equal(stream_all(model.stream(chunk, lookahead), x, sizes), model(x))


@given(numbers, windows(), inputs, sizes)
def test_a_chunk_comes_on_the_push_that_completes_it(number, window, x, sizes):
    stream = build(number)[1].stream(**window)
    held_back = window["history"] if window["blend"] else 0
    assert stream.latency_steps == stream.latency_samples == window["chunk"] + window["lookahead"] + held_back
    pushed = given_out = 0
    for block in cut(x, sizes):
        frames = stream.push(block)
        pushed, given_out = pushed + len(block), given_out + len(frames)
        chunks = max(pushed - window["lookahead"], 0) // window["chunk"]
        assert given_out == max(chunks * window["chunk"] - held_back, 0)
        assert frames.shape[1:] == (x.shape[1], 4)


@given(numbers, windows(), inputs, sizes)
def test_peek_is_a_flush_that_changes_nothing(number, window, x, sizes):
    model = build(number)[1]
    stream, parts, pushed = model.stream(**window), [], 0
    for block in cut(x, sizes[:4]):
        parts.append(stream.push(block))
        pushed += len(block)
        so_far = stream_all(model.stream(**window), x[:pushed])
        np.testing.assert_array_equal(np.concatenate([*parts, stream.peek()]), so_far)
    np.testing.assert_array_equal(np.concatenate([*parts, stream.flush()]), so_far)


@given(numbers, windows(), inputs, sizes)
def test_a_saved_stream_goes_on_in_another(number, window, x, sizes):
    model = build(number)[1]
    stream, parts = model.stream(**window), []
    for block in cut(x, sizes):
        parts.append(stream.push(block))
        state, stream = stream.save(), model.stream(**window)
        stream.push(noise(5, 4, Stack.WIDTH))
        stream.restore(state)
        if not any(map(len, parts)):
            stream.push(block[:0])
    np.testing.assert_array_equal(np.concatenate([*parts, stream.flush()]), stream_all(model.stream(**window), x))


@given(numbers, st.sampled_from(["fp32", "int8"]), windows(), st.data())
def test_push_many_equals_separate_pushes(number, precision, usual, data):
    model = build(number, precision)[1]
    count = data.draw(st.sampled_from([1, 2, 5, 37]))
    rng = np.random.default_rng(data.draw(st.integers(0, 99)))
    chosen = [data.draw(windows()) if index % 4 == 3 else usual for index in range(count)]
    together, apart = ([model.stream(**window) for window in chosen] for _ in range(2))
    for turn in range(4):
        blocks = [noise(rng.integers(12), 1 + index % 2, Stack.WIDTH, seed=turn + index) for index in range(count)]
        for got, stream, block in zip(model.push_many(together, blocks), apart, blocks, strict=True):
            np.testing.assert_array_equal(got, stream.push(block))
        np.testing.assert_array_equal(together[turn % count].flush(), apart[turn % count].flush())

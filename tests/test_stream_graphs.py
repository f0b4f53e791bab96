"""Streams through what real models put around their recurrent layers."""

from dataclasses import dataclass

import numpy as np
import pytest
from conftest import Net, assert_close, corpus_case, corpus_cases, run_onnxruntime
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from stream_support import cut, load, noise, stream_all

import brnn_rt
from brnn_rt._stream import run_streamed
from brnn_rt.tools.convert.conversion import build_program
from brnn_rt.tools.convert.program import Port
from brnn_rt.tools.convert.time import plan_time
from brnn_rt.tools.convert.writer import serialise

CHANNELS = 4
TO_THE_END = 2**63 - 1


def layer(net, x, direction="bidirectional"):
    """A recurrent layer from [B, CHANNELS, T] to the same."""
    hidden = CHANNELS // (1 + (direction == "bidirectional"))
    y = net.torch_layer("LSTM", net.Transpose(x, perm=[2, 0, 1]), CHANNELS, hidden, direction=direction)
    return net.Transpose(y, perm=[1, 2, 0])


def conv(net, x, kernel, **attributes):
    return net.Conv(x, net.weights(CHANNELS, CHANNELS, kernel), net.weights(CHANNELS), **attributes)


@dataclass
class Bounded:
    """Adds a node with a bounded receptive field to [B, CHANNELS, T]."""

    kind: str
    kernel: int
    stride: int
    begin: int
    end: int
    choice: int

    def __call__(self, net, x):
        kernel, strides, flag = self.kernel, [self.stride], self.choice % 2
        begin, end = pads = [self.begin % kernel, self.end % kernel]
        window = {"kernel_shape": [kernel], "strides": strides, "pads": pads}
        return {
            "conv": lambda: conv(net, x, kernel, strides=strides, dilations=[1 + flag], pads=pads),
            "wide pads": lambda: conv(net, x, kernel, strides=strides, pads=[self.begin + 1, self.end + 1]),
            "same": lambda: conv(net, x, kernel, auto_pad=["SAME_UPPER", "SAME_LOWER"][flag]),
            "max": lambda: net.MaxPool(x, ceil_mode=flag, **window),
            "average": lambda: net.AveragePool(x, count_include_pad=flag, **window),
            "pad": lambda: net.Pad(x, [0, 0, begin, 0, 0, end], mode=["constant", "edge", "reflect"][self.choice]),
            "slice": lambda: net.Slice(x, [begin], [-end or TO_THE_END], [2], strides),
            "transposed": lambda: net.ConvTranspose(x, net.weights(CHANNELS, CHANNELS, kernel), **window),
            "residual": lambda: net.Add(x, net.Tanh(conv(net, x, kernel, pads=[begin, kernel - 1 - begin]))),
        }[self.kind]()


def bounded_nodes():
    kinds = ["conv", "wide pads", "same", "max", "average", "pad", "slice", "transposed", "residual"]
    ranges = [(1, 4), (1, 3), (0, 3), (0, 3), (0, 2)]
    return st.builds(Bounded, st.sampled_from(kinds), *(st.integers(*bounds) for bounds in ranges))


def chain(*parts, length="T"):
    net = Net()
    x = net.input("x", ["B", CHANNELS, length])
    for part in parts:
        x = part(net, x)
    return net.model(y=x)


@settings(max_examples=120)
@given(
    st.lists(st.lists(bounded_nodes(), max_size=2), min_size=3, max_size=3),
    st.booleans(),
    st.integers(1, 5),
    st.integers(1, 70),
    st.lists(st.integers(0, 12), max_size=9),
)
def test_bounded_nodes_give_the_frames_of_a_whole_run(nodes, is_forward, chunk, length, sizes):
    def recurrent(net, x):
        return layer(net, x, "forward" if is_forward else "bidirectional")

    model, x = load(chain(*nodes[0], recurrent, *nodes[1], recurrent, *nodes[2])), noise(2, CHANNELS, length)
    # Upsampling by 2 and then downsampling by 3 has no whole stride.
    assume("reason" not in model.program["time"] or "conv_transpose" not in str(model.program["graph"]))
    try:
        want = model(x)
    except brnn_rt.InputError:
        assume(False)
    stream = model.stream(chunk, 0 if is_forward else 10**6)
    got = stream_all(stream, x, sizes)
    assert_close(got, want)
    np.testing.assert_array_equal(got, stream_all(stream, x))


@given(st.lists(bounded_nodes(), min_size=1, max_size=3), st.sampled_from([None, 0, 3]), st.integers(1, 4))
@settings(max_examples=25)
def test_a_front_end_feeds_windows_the_frames_of_a_whole_run(nodes, history, chunk):
    net = Net()
    front = x = net.input("x", ["B", CHANNELS, "T"])
    for node in nodes:
        front = node(net, front)
    net.rng = np.random.default_rng(0)
    model = load(net.model(y=layer(net, front), front=front))
    assume("reason" not in model.program["time"])
    samples = noise(1, CHANNELS, 150)
    frames = model(samples)[1]
    want = stream_all(load(chain(layer)).stream(chunk, 2, history), frames)
    assert_close(run_streamed(model.stream(chunk, 2, history), {x: samples}, 7)["y"], want)


def test_a_stream_states_its_stride_and_latency():
    front = [lambda net, x: conv(net, x, 5, strides=[2], pads=[2, 2]), lambda net, x: conv(net, x, 3, strides=[3])]
    model = load(chain(*front, layer))
    facts, stream = model.program["time"], model.stream(4, 2)
    assert (facts["stride"], facts["receptive_field"], facts["padding"]) == (6, 9, 2)
    assert (stream.stride, stream.latency_steps, stream.latency_samples) == (6, 6, 5 * 6 + 9 - 2)
    arrivals = [count for count in range(1, 90) if stream.push(noise(1, CHANNELS, 1)).shape[2]]
    assert arrivals == [37, 61, 85]


@pytest.mark.parametrize("history", [0, 5])
def test_a_node_that_spans_time_sees_only_its_window(history):
    def normalised(net, x):
        return net.InstanceNormalization(x, net.weights(CHANNELS), net.weights(CHANNELS), name=f"norm{len(net.nodes)}")

    def attention(net, x):
        scores = net.Softmax(net.MatMul(net.Transpose(x, perm=[0, 2, 1]), x), axis=1, name="attention")
        return net.MatMul(x, scores)

    def excited(net, x):
        return net.Mul(x, net.Sigmoid(net.GlobalAveragePool(x, name="pool")))

    source = chain(normalised, lambda net, x: conv(net, x, 5, strides=[3]), excited, layer, attention)
    model, x = load(source), noise(2, CHANNELS, 3 * 19 + 5 + 2)
    assert {"norm0", "pool", "attention"} <= set(model.program["time"]["global_nodes"])
    want = []
    for start in range(0, 20, 4):
        first, end = max(start - history, 0), start + 4 + 3
        window = x[..., 3 * first : 3 * (end - 1) + 5 if end <= 20 else None]
        want.append(run_onnxruntime(source, {"x": window})[0][..., start - first :][..., :4])
    assert_close(stream_all(model.stream(4, 3, history), x, [7] * 9), np.concatenate(want, 2))


@pytest.mark.parametrize(("history", "lookahead"), [(0, 0), (3, 2)])
def test_convolutions_between_layers_see_the_layers_window(history, lookahead):
    source = chain(layer, Bounded("same", 3, 1, 0, 0, 0), layer, Bounded("max", 3, 1, 1, 1, 0))
    stream, x = load(source).stream(4, lookahead, history), noise(1, CHANNELS, 18)
    want = []
    for start in range(0, 18, 4):
        first = max(start - history, 0)
        want.append(
            run_onnxruntime(source, {"x": x[..., first : start + 4 + lookahead]})[0][..., start - first :][..., :4]
        )
    assert stream.latency_steps == stream.latency_samples == 4 + lookahead
    assert_close(stream_all(stream, x, [5, 5]), np.concatenate(want, 2))


def test_strided_same_padding_is_exact_at_multiples_of_its_stride():
    model = load(chain(lambda net, x: conv(net, x, 3, strides=[2], auto_pad="SAME_UPPER"), layer))
    x = noise(1, CHANNELS, 30)
    assert model.program["time"]["length_multiple"] == 2
    assert_close(stream_all(model.stream(3, 99), x, [7, 8]), model(x))


def test_frames_stacked_by_a_reshape():
    net = Net()
    x = net.input("x", ["B", "T", 3])
    y = net.torch_layer("GRU", net.Transpose(x, perm=[1, 0, 2]), 3, 4, direction="forward")
    stacked = net.Transpose(net.Reshape(net.Transpose(y, perm=[1, 0, 2]), [0, -1, 8]), perm=[1, 0, 2])
    model = load(net.model(y=net.torch_layer("GRU", stacked, 8, 4, direction="forward")))
    x, stream = noise(2, 22, 3), model.stream(2, 0)
    assert stream.stride == 2
    assert_close(stream_all(stream, x, [3, 3, 5]), model(x))


def test_an_output_cut_to_the_length_of_the_input():
    def decoder(net, x):
        y = net.ConvTranspose(x, net.weights(CHANNELS, CHANNELS, 4), strides=[2])
        return net.Slice(y, [0], net.Shape("x", start=2), [2])

    encoder = Bounded("conv", 4, 2, 2, 2, 0)
    model = load(chain(encoder, lambda net, x: layer(net, x, "forward"), decoder))
    for x in noise(1, CHANNELS, 20), noise(1, CHANNELS, 21):
        assert_close(stream_all(model.stream(2, 0), x, [3, 3, 5]), model(x))


@pytest.mark.parametrize("direction", ["forward", "bidirectional"])
@pytest.mark.parametrize("masked_output", ["zero", "previous"])
def test_masked_steps_across_chunk_borders(direction, masked_output):
    net, count = Net(), 1 + (direction == "bidirectional")
    x, h0 = net.input("x", ["T", "B", 3]), noise(count, 1, 4)
    program = build_program(net.model(y=net.recurrent("GRU", x, 3, 4, direction=direction)))
    program.inputs.append(Port("mask", "bool", ["T", "B"]))
    program.graph.inputs.append("mask")
    program.constants["h0"] = h0
    (node,) = program.graph.nodes
    node.inputs = [*node.inputs[:4], "", "h0", "", node.input(7), "mask"]
    node.attrs["masked_output"] = masked_output
    plan_time(program)
    model = brnn_rt.load(serialise(program))
    feeds = {"x": noise(17, 6, 3), "mask": noise(17, 6) > 0.3}
    stream = model.stream(2, 0 if count == 1 else 99)
    assert_close(run_streamed(stream, feeds, 3)["y"], model.run(feeds)["y"])


@pytest.mark.parametrize("use", ["layer", "mask"])
def test_a_lengths_input_is_filled_in(use):
    net = Net()
    x, lengths = net.input("x", ["T", "B", 3]), net.input("lengths", ["B"], np.int32)
    y = net.torch_layer("LSTM", x, 3, 4, *[lengths] * (use == "layer"))
    if use == "mask":
        steps = net.Unsqueeze(net.Range(0, net.Gather(net.Shape(x), 0), 1), [1])
        y = net.Mul(y, net.Unsqueeze(net.Cast(net.Less(steps, net.Cast(lengths, to=7)), to=1), [2]))
    model, x = load(net.model(y=y)), noise(11, 2, 3)
    assert_close(stream_all(model.stream(3, 99), x, [4, 4]), model(x, [11, 11]))
    with pytest.raises(brnn_rt.InputError, match="rows of a stream are equally long"):
        model.stream().push(x, [11, 5])


def test_a_model_of_one_declared_length_streams_any():
    def build(length):
        net = Net()
        x = net.input("x", [2, length, 3])
        y = net.recurrent("LSTM", net.Transpose(x, perm=[1, 0, 2]), 3, 4)
        rows = net.Reshape(net.Transpose(y, perm=[2, 0, 1, 3]), [2 * length, 8])
        y = net.Reshape(net.Gemm(rows, net.weights(8, 5)), [2, length, 5])
        return load(net.model(y=net.Mul(y, np.full((1, length, 5), 3, np.float32))))

    x = noise(2, 31, 3)
    assert_close(stream_all(build(8).stream(4, 99), x, [3, 9]), build(31)(x))


def test_a_constant_for_each_frame_cannot_stream():
    model = load(chain(lambda net, x: net.Add(x, net.weights(CHANNELS, 9), name="positions"), layer, length=9))
    with pytest.raises(brnn_rt.InputError, match="cannot stream: node 'positions' works at one length only"):
        model.stream()


def tagger():
    """Tokens, features and a speaker in; two sequences, their best classes and a final state out."""
    net = Net()
    ids, extra = net.input("ids", ["B", "T"], np.int32), net.input("extra", ["T", "B", 2])
    speaker, h0 = net.input("speaker", ["B", 6]), net.input("h0", [1, "B", 6])
    words = net.Transpose(net.Gather(net.weights(10, 3), ids), perm=[1, 0, 2])
    joined = net.Concat(words, extra, axis=2)
    y, h = net.recurrent("GRU", joined, 5, 6, None, h0, direction="forward", outputs=2)
    y = net.Add(net.Squeeze(y, [1]), speaker)
    model = load(net.model(y=y, h=h, best=net.ArgMax(net.Concat(y, words, axis=2), axis=2, keepdims=0)))
    feeds = {"ids": np.arange(26).reshape(2, 13) % 10, "extra": noise(13, 2, 2)}
    return model, feeds, {"speaker": noise(2, 6, seed=1), "h0": noise(1, 2, 6, seed=2)}


def test_several_inputs_and_outputs():
    model, feeds, fixed = tagger()
    want, stream = model.run(feeds | fixed), model.stream(3, 1, inputs=fixed)
    assert (stream.inputs, stream.input_axes, stream.outputs) == (["ids", "extra"], [1, 0], ["y", "best"])
    blocks = zip(cut(feeds["ids"], [4, 5], 1), cut(feeds["extra"], [4, 5]), strict=True)
    y, best = map(np.concatenate, zip(*[stream.push(*pair) for pair in blocks], stream.flush(), strict=True))
    assert_close(y, want["y"])
    np.testing.assert_array_equal(best, want["best"])
    assert_close(run_streamed(model.stream(3, 1), feeds | fixed, 4)["y"], want["y"])


def test_inputs_without_time():
    model, feeds, fixed = tagger()
    stream = model.stream(3, 1)
    with pytest.raises(brnn_rt.InputError, match="'speaker' has no time axis, and must be given"):
        stream.push(feeds)
    from_zeros = run_streamed(stream, feeds | {"speaker": fixed["speaker"]})["y"]
    assert_close(from_zeros, model.run(feeds | fixed | {"h0": 0 * fixed["h0"]})["y"])
    stream.push(feeds | fixed)
    with pytest.raises(brnn_rt.InputError, match="'h0' cannot change within a sequence"):
        stream.push(feeds | {"h0": fixed["h0"] + 1})
    with pytest.raises(brnn_rt.InputError, match="'extra' has 12 frames, but that for 'ids' has 13"):
        stream.push(feeds["ids"], feeds["extra"][1:])
    with pytest.raises(brnn_rt.InputError, match="output 'best' holds int64"):
        model.stream(history=2, blend=True)


def test_time_axis_overrides_what_is_found():
    net = Net()
    x = net.input("x", ["rows", "columns", 3])
    across = net.torch_layer("LSTM", x, 3, 2, direction="forward")
    source = net.model(y=net.torch_layer("LSTM", net.Transpose(across, perm=[1, 0, 2]), 2, 2, direction="forward"))
    found, x = load(source), noise(9, 8, 3)
    streams = [found.stream(2, 0), load(source, time_axis=0).stream(2, 0), found.stream(2, 0, time_axis={"x": 0})]
    assert [(*stream.input_axes, *stream.output_axes) for stream in streams] == [(1, 0), (0, 1), (0, 1)]
    for stream in streams:
        assert_close(stream_all(stream, x, [3, 2]), found(x))
    assert found.push_many(streams[2:], [x])[0].shape == (8, 8, 2)
    with pytest.raises(brnn_rt.InputError, match="time_axis is 3, but input 'x' has 3 axes"):
        load(source, time_axis=3)


def test_convolutions_alone_stream_along_a_given_axis():
    source, x = chain(lambda net, x: conv(net, x, 3, pads=[1, 1], strides=[2])), noise(1, CHANNELS, 21)
    with pytest.raises(brnn_rt.InputError, match="time_axis"):
        load(source).stream()
    assert_close(stream_all(load(source, time_axis=-1).stream(2, 0), x, [4, 4]), run_onnxruntime(source, {"x": x})[0])


@pytest.mark.parametrize("case", corpus_cases("exports/*") + corpus_cases("real/*"))
def test_corpus_streams_or_says_why(case):
    if case.settings.get("may_refuse"):
        pytest.skip("the model may be refused")
    model = brnn_rt.load(case.model, threads=1)
    facts, (feeds, want) = model.program["time"], case.data()[0]
    if "reason" in facts:
        assert case.folder.name == "gtcrn" or facts["reason"] == "none of its outputs has a time axis"
    elif all(port["role"] != "lengths" for port in facts["inputs"]):
        chunk = 2 if case.folder.parent.name == "exports" else 300
        stream = model.stream(chunk, 10**6, 10**6 if facts["global_nodes"] else None)
        for name, frames in run_streamed(stream, feeds, 3 * stream.stride + 1).items():
            assert_close(frames, want[name], case.settings["tolerance"])


def test_silero_streams_exactly_with_its_state_carried():
    case = corpus_case("real/silero_vad")
    model, frames = brnn_rt.load(case.model), case.data()[0][0]["input"]
    zeros = np.zeros((1, 1, 128), np.float32)
    assert_close(stream_all(model.stream(1, 0), frames, [1, 2, 3]), model(frames, zeros, zeros)[0])


def test_pyannote_finds_speech_in_a_live_recording():
    soundfile = pytest.importorskip("soundfile")
    case = corpus_case("real/pyannote")
    samples = soundfile.read(case.folder / "sample.wav", dtype="float32")[0]
    stream = brnn_rt.load(case.model).stream(chunk=128, lookahead=64, history=128)
    scores = stream_all(stream, samples[None, None], [1600] * 299)[0]
    seconds = (270 * np.arange(len(scores)) + 495) / 16000
    turns = np.loadtxt(case.folder / "sample.rttm", usecols=(3, 4))
    is_speech = ((seconds[:, None] >= turns[:, 0]) & (seconds[:, None] < turns.sum(1))).any(1)
    assert len(scores) == 1775
    assert np.mean((scores.argmax(-1) > 0) == is_speech) >= 0.96

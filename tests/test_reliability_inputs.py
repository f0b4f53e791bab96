"""What docs/reliability.md promises about a call's inputs, in every precision."""

import functools

import numpy as np
import pytest
from conftest import GATES, Net
from onnx import TensorProto, helper

import brnn_rt
from brnn_rt.tools.convert.conversion import convert_to_bytes

X = np.random.default_rng(0).standard_normal((5, 30, 48)).astype(np.float16).astype(np.float32)
LENGTHS = np.array([30, 11, 1, 0, 29], np.int32)
IDS = np.random.default_rng(0).integers(0, 100, (5, 30))
PADDING = np.arange(30) >= LENGTHS[:, None]


@functools.cache
def file(op, source):
    """Two layers and a head, from "x" or "ids", and maybe "lengths", to [batch, time, 16]."""
    net = Net()
    if source == "ids":
        x = net.Gather(net.weights(100, 48), net.input("ids", ["batch", "time"], np.int64))
    else:
        x = net.input("x", ["batch", "time", 48])
    lengths = None if source == "x" else net.input("lengths", ["batch"], np.int32)
    x = net.torch_layer(op, net.Transpose(x, perm=[1, 0, 2]), 48, 24, lengths)
    x = net.Transpose(net.torch_layer(op, x, 48, 24, lengths), perm=[1, 0, 2])
    return convert_to_bytes(net.model(y=net.Softmax(net.Relu(net.MatMul(x, net.weights(48, 16))))))


@pytest.fixture(params=["fp32", "int16", "int8"])
def load(request):
    return lambda source, op="LSTM": brnn_rt.load(file(op, source), threads=2, precision=request.param)


def changed(array, place, value):
    copy = array.copy()
    copy[place] = value
    return copy


def streamed(model, x):
    stream = model.stream(chunk=8, lookahead=4)
    return np.concatenate([stream.push(x), stream.flush()], 1)


@pytest.mark.parametrize(
    ("source", "inputs", "words"),
    [
        ("ids", (changed(IDS, (4, 7), 137), LENGTHS), ["'ids'", "row 4", "137", "100"]),
        ("ids", (changed(IDS, (0, 7), -101), LENGTHS), ["'ids'", "row 0", "-101", "100"]),
        ("ids", (IDS, changed(LENGTHS, 2, 77)), ["'lengths'", "row 2", "77", "30"]),
        ("ids", (IDS, changed(LENGTHS, 1, -1)), ["'lengths'", "row 1", "-1", "30"]),
        ("ids", (IDS, LENGTHS[:2]), ["'lengths'", "5"]),
        ("ids", (IDS, LENGTHS + np.int64(2**32)), ["'lengths'", "int32"]),
        ("ids", (IDS.astype(np.float32), LENGTHS), ["'ids'", "float32", "int64"]),
        ("ids", (changed(IDS.astype(np.uint64), (0, 0), 2**64 - 1), LENGTHS), ["'ids'", str(2**64 - 1)]),
        ("ids", (IDS,), ["'lengths'", "got 1"]),
        ("x", (X[..., :47],), ["'x'", "48", "47"]),
        ("x", (X[0],), ["'x'", "[30, 48]"]),
        ("x", (X.reshape(*X.shape, *[1] * 9),), ["'x'"]),
        ("x", (X.astype(np.complex64),), ["'x'", "complex64"]),
        ("x", ([[[1.0], [1.0, 2.0]]],), ["'x'"]),
        ("x", ("text",), ["'x'"]),
        ("x", (None,), ["'x'"]),
    ],
)
def test_an_error_names_the_cause(load, source, inputs, words):
    with pytest.raises(brnn_rt.InputError) as caught:
        load(source)(*inputs)
    assert [word for word in words if word not in str(caught.value)] == [], caught.value


@pytest.mark.parametrize("op", GATES)
@pytest.mark.parametrize(("batch", "steps"), [(0, 30), (5, 0), (0, 0)])
def test_empty_input_is_valid(load, op, batch, steps):
    assert load("x", op)(X[:batch, :steps]).shape == (batch, steps, 16)
    assert load("x", op).run_many([X[:batch, :steps], X])[0].shape == (batch, steps, 16)
    assert load("ids", op)(IDS[:batch, :steps], np.zeros(batch, int)).shape == (batch, steps, 16)
    assert streamed(load("x", op), X[:batch, :steps]).shape[1:] == (steps, 16)


def test_arrays_are_taken_as_users_have_them(load):
    model, tagger = load("x"), load("ids")
    unaligned = np.frombuffer(b"\0" + X.tobytes(), np.float32, offset=1).reshape(X.shape)
    layouts = [np.asfortranarray(X), X[:, ::-1].copy()[:, ::-1], X.repeat(2, 2)[..., ::2], unaligned, X.tolist()]
    for x in [*layouts, *(X.astype(dtype) for dtype in (">f4", ">f8", "f8", "f2", np.longdouble))]:
        np.testing.assert_array_equal(model(x), model(X))
    for dtype in ("i1", "u1", ">i2", "i4", ">i8", "u8"):
        np.testing.assert_array_equal(tagger(IDS.astype(dtype), LENGTHS.astype(dtype)), tagger(IDS, LENGTHS))


@pytest.mark.parametrize("op", GATES)
@pytest.mark.parametrize("neighbour", [np.nan, np.inf, 3e38, 1e-40, 0])
def test_a_row_does_not_depend_on_its_neighbours(load, op, neighbour):
    model, x = load("x", op), changed(X, [0, 1, 3, 4], neighbour)
    np.testing.assert_array_equal(model(x)[2:3], model(X[2:3]))
    np.testing.assert_array_equal(model.run_many([x[:1], x[2:3], x[3:, :7]])[1], model(X[2:3]))
    np.testing.assert_array_equal(streamed(model, x)[2:3], streamed(model, X[2:3]))


@pytest.mark.parametrize("op", GATES)
def test_a_row_does_not_depend_on_its_padding(load, op):
    padded, plain = changed(X, PADDING, np.nan), load("x", op)
    for y in (load("x and lengths", op)(padded, LENGTHS), plain.run({"x": padded}, lengths=LENGTHS)["y"]):
        for row, length in enumerate(LENGTHS):
            np.testing.assert_array_equal(y[row, :length], plain(X[row : row + 1, :length])[0])


@pytest.mark.parametrize("op", GATES)
def test_a_nan_stays_visible_in_its_own_row(load, op):
    y = load("x", op)(changed(X, (1, 20, 47), np.nan))
    assert np.isnan(y[1]).all()
    assert np.isfinite(np.delete(y, 1, 0)).all()


@pytest.mark.parametrize("op", GATES)
@pytest.mark.parametrize("scale", [1e4, 1e19, 1e35])
def test_large_finite_input_does_not_overflow(load, op, scale):
    assert np.isfinite(load("x", op)(X * np.float32(scale))).all()


def test_denormals_count_as_zero_and_the_callers_mode_is_kept(load):
    model = load("x")
    np.testing.assert_array_equal(model(X * np.float32(1e-40)), model(0 * X))
    with pytest.raises(brnn_rt.InputError):
        load("ids")(IDS + 100, LENGTHS)
    streamed(model, X)
    assert (np.float32(1e-38) / np.float32(100)).view(np.uint32) != 0


def test_a_tensor_past_the_limit_is_refused_and_the_limit_can_be_set():
    net = Net()
    content = convert_to_bytes(net.model(y=net.Expand(net.input("x", [1]), net.input("size", [1], np.int64))))
    with pytest.raises(brnn_rt.InputError, match="max_tensor_bytes"):
        brnn_rt.load(content)([1.0], [2**31])
    model = brnn_rt.load(content, limits=brnn_rt.Limits(max_tensor_bytes=4000))
    assert model([1.0], [1000]).shape == (1000,)
    with pytest.raises(brnn_rt.InputError, match=r"'size'.*4000"):
        model([1.0], [1001])


def test_a_loop_past_the_limit_is_refused_and_the_limit_can_be_set():
    body, net = Net(prefix="body"), Net()
    body.input("trip", [], np.int64)
    graph = body.graph(body.Identity(body.input("going", [], bool)), body.Add(body.input("sum", []), 1.0))
    graph.output[0].CopyFrom(helper.make_tensor_value_info(graph.output[0].name, TensorProto.BOOL, []))
    content = convert_to_bytes(net.model(y=net.Loop(net.input("trips", [], np.int64), True, 0.0, body=graph)))
    model = brnn_rt.load(content, limits=brnn_rt.Limits(max_loop_trips=100))
    assert model(100) == 100
    with pytest.raises(brnn_rt.InputError, match=r"'trips'.*100.*max_loop_trips"):
        model(101)

"""What a conversion reads, writes and refuses."""

import os

import numpy as np
import onnx
import pytest
import safetensors.numpy
from conftest import Net, assert_close, run_onnxruntime
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import helper

import brnn_rt
from brnn_rt.tools.convert import Limits
from brnn_rt.tools.convert.conversion import build_program, convert, convert_to_bytes

X = np.random.default_rng(0).standard_normal((5, 2, 4)).astype(np.float32)


def tagger():
    net = Net()
    x = net.Transpose(net.input("x", ["T", "B", 4]), perm=[1, 2, 0])
    x = net.Transpose(net.Relu(net.Conv(x, net.weights(2, 4, 3), pads=[1, 1])), perm=[2, 0, 1])
    y = net.torch_layer("LSTM", x, 2, 2)
    return net.model(y=net.Softmax(net.Add(net.MatMul(y, net.weights(4, 3)), net.weights(3))))


@pytest.fixture
def source(tmp_path):
    onnx.save(tagger(), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def save_with_weights_apart(folder):
    folder.mkdir()
    onnx.save(tagger(), folder / "model.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    return folder / "model.onnx"


def test_summary_and_metadata(tmp_path):
    model = tagger()
    model.producer_name = "someone's exporter"
    helper.set_model_props(model, {"characters": "añb"})
    summary = convert(model, tmp_path / "out.brnn", metadata={"labels": ["a", "ñ"]})
    assert summary.layers == {"convolution": 1, "BiLSTM(2)": 1, "dense": 1}
    assert summary.size_bytes == (tmp_path / "out.brnn").stat().st_size
    assert summary.fusions["direction merges"] == 1
    assert "BiLSTM(2) x1" in str(summary)
    metadata = brnn_rt.load(tmp_path / "out.brnn").metadata
    assert metadata["labels"] == ["a", "ñ"]
    assert metadata["source"]["producer_name"] == "someone's exporter"
    assert metadata["source"]["metadata_props"] == {"characters": "añb"}


def test_every_kind_of_source_gives_the_same_safetensors_file(source):
    content = convert_to_bytes(source)
    assert (
        content == convert_to_bytes(str(source)) == convert_to_bytes(source.read_bytes()) == convert_to_bytes(tagger())
    )
    assert "__checksum__" in safetensors.numpy.load(content)


def test_weights_in_another_file(tmp_path):
    path = save_with_weights_apart(tmp_path / "model")
    assert_close(brnn_rt.load(path)(X), run_onnxruntime(tagger(), {"x": X})[0])
    with pytest.raises(brnn_rt.ModelError, match="by its path"):
        convert_to_bytes(path.read_bytes())
    os.truncate(path.with_name("weights"), 10)
    with pytest.raises(brnn_rt.ModelError, match=r"model\.onnx: cannot read tensor"):
        brnn_rt.load(path)


@pytest.mark.parametrize("way", ["relative", "absolute", "link"])
def test_weights_cannot_come_from_outside_the_folder(tmp_path, way):
    path = save_with_weights_apart(tmp_path / "model")
    outside = path.with_name("weights").rename(tmp_path / "weights")
    path.with_name("link").symlink_to(outside)
    model = onnx.load(path, load_external_data=False)
    for tensor in model.graph.initializer:
        tensor.external_data[0].value = {"relative": "../weights", "absolute": str(outside), "link": "link"}[way]
    path.write_bytes(model.SerializeToString())
    with pytest.raises(brnn_rt.ModelError, match="cannot read tensor"):
        brnn_rt.load(path)


@pytest.mark.parametrize("name", ["model.onnx", "weights", "link.brnn"])
def test_the_source_is_never_overwritten(tmp_path, name):
    path = save_with_weights_apart(tmp_path / "model")
    path.with_name("link.brnn").symlink_to(path)
    before = path.with_name(name).read_bytes()
    with pytest.raises(brnn_rt.InputError, match="part of the source"):
        convert(path, path.with_name(name))
    assert path.with_name(name).read_bytes() == before


@pytest.mark.parametrize(
    ("fault", "seen"), [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(28, "full"), brnn_rt.Error)]
)
def test_an_interrupted_write_leaves_the_old_file(source, monkeypatch, fault, seen):
    def fail(_):
        raise fault

    old = source.with_name("out.brnn")
    old.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(seen):
        convert(source, old)
    assert old.read_bytes() == b"old"
    assert set(source.parent.iterdir()) == {source, old}


def test_a_replaced_file_keeps_its_permissions(source):
    old = source.with_name("out.brnn")
    old.touch(0o600)
    convert(source, old)
    assert old.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("destination", "options", "cause"),
    [
        ("missing/out.brnn", {}, "cannot write"),
        (".", {}, "not a regular file"),
        ("out.brnn", {"precision": "fp16"}, "fp32, int16, int8"),
        ("out.brnn", {"fusions": ["magic"]}, "'magic' is no fusion"),
        ("out.brnn", {"colour": 1}, "'colour' is no option"),
        ("out.brnn", {"metadata": {"a": {1}}}, "must be JSON"),
    ],
)
def test_bad_arguments(source, destination, options, cause):
    with pytest.raises(brnn_rt.InputError, match=cause):
        convert(source, source.parent / destination, **options)
    assert list(source.parent.iterdir()) == [source]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not a whole ONNX model"),
        (tagger().SerializeToString()[:400], "truncated"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (convert_to_bytes(tagger()), "a .brnn file already"),
    ],
    ids=["empty", "truncated", "pointer", "converted"],
)
def test_files_that_are_no_model(source, content, cause):
    source.write_bytes(content)
    with pytest.raises(brnn_rt.ModelError, match=f"model.onnx: .*{cause}"):
        build_program(source)


@settings(max_examples=200)
@given(st.data())
def test_a_damaged_file_runs_or_raises_our_error(data):
    content = bytearray(tagger().SerializeToString())
    content[data.draw(st.integers(0, len(content) - 1))] ^= 1 << data.draw(st.integers(0, 7))
    try:
        outputs = brnn_rt.load(convert_to_bytes(bytes(content)), threads=1).run({"x": X})
    except brnn_rt.Error as error:
        assert str(error)
    else:
        assert len(outputs) == 1


def calling_functions(depth, calls):
    """Each function calls the one before it several times."""
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("local", 1)]
    functions = [helper.make_function("local", "F0", ["0"], ["1"], [helper.make_node("Neg", ["0"], ["1"])], opsets)]
    for level in range(1, depth + 1):
        nodes = [helper.make_node(f"F{level - 1}", [str(at)], [str(at + 1)], domain="local") for at in range(calls)]
        functions.append(helper.make_function("local", f"F{level}", ["0"], [str(calls)], nodes, opsets))
    net = Net()
    y = net.node(f"F{depth}", net.input("x", [1]), domain="local")
    return helper.make_model(net.graph(y), functions=functions, opset_imports=opsets)


def test_limits_on_nesting_and_nodes():
    with pytest.raises(brnn_rt.ModelError, match="max_graph_depth=32"):
        build_program(calling_functions(40, 1))
    with pytest.raises(brnn_rt.ModelError, match="max_nodes"):
        build_program(calling_functions(20, 10))
    deep = convert_to_bytes(calling_functions(40, 1), limits=Limits(max_graph_depth=50))
    assert brnn_rt.load(deep)([2.0]) == -2


def test_a_huge_constant_is_not_folded():
    net = Net()
    model = net.model(net.Add(net.input("x", [1]), net.ReduceSum(net.ConstantOfShape([1 << 20, 1 << 20]))))
    content = convert_to_bytes(model)
    assert len(content) < 2000
    with pytest.raises(brnn_rt.Error, match="max_tensor_bytes"):
        brnn_rt.load(content)([1.0])


def test_limit_on_folding():
    net = Net()
    table = net.weights(8)
    for _ in range(40):
        table = net.Concat(table, net.Neg(table), axis=0)
    with pytest.raises(brnn_rt.ModelError, match="max_folded_bytes"):
        build_program(
            net.model(net.Gather(table, net.input("i", [], np.int64))), limits=Limits(max_folded_bytes=1 << 20)
        )

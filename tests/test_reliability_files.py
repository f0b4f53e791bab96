"""What docs/reliability.md and docs/format.md promise about model files."""

import json
import re
import shutil
import zlib
from pathlib import Path

import numpy as np
import pytest
from conftest import assert_close

import brnn_rt
from brnn_rt.tools.convert.program import Graph, Node, Port, Program
from brnn_rt.tools.convert.writer import FORMAT_VERSION, serialise

FORMATS = Path(__file__).with_name("formats")
TOLERANCES = {"fp32": 1e-5, "int16": 1e-3, "int8": 5e-2}
every_precision = pytest.mark.parametrize("precision", TOLERANCES)


def example(version=FORMAT_VERSION):
    """An input, and ONNX Runtime's output for it."""
    return [np.fromfile(FORMATS / f"v{version}_{name}.f32", "<f4").reshape(1, 20, 16) for name in "xy"]


def current(precision):
    return FORMATS / f"v{FORMAT_VERSION}_{precision}.brnn"


def split(content):
    end = 8 + int.from_bytes(content[:8], "little")
    return json.loads(content[8:end]), content[end:]


def join(header, data):
    text = json.dumps(header).encode()
    body = len(text).to_bytes(8, "little") + text + data[:-4]
    return body + zlib.crc32(body).to_bytes(4, "little")


def assert_refused(folder, content, cause):
    path = folder / "hurt.brnn"
    path.write_bytes(content)
    with pytest.raises(brnn_rt.ModelError, match=f"{re.escape(str(path))}: .*({cause})"):
        brnn_rt.load(path)


@every_precision
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_committed_file_of_each_version_runs_and_streams(version, precision):
    model, (x, y) = brnn_rt.load(FORMATS / f"v{version}_{precision}.brnn"), example(version)
    assert model.precision == precision
    assert_close(model(x), y, TOLERANCES[precision])
    stream = model.stream(chunk=4, lookahead=20)
    assert_close(np.concatenate([stream.push(x), stream.flush()], 1), y, TOLERANCES[precision])


@every_precision
def test_the_file_is_laid_out_as_documented(precision):
    content = current(precision).read_bytes()
    header, data = split(content)
    assert sorted(header.pop("__metadata__")) == ["format", "program", "version"]
    sizes, end = {"F32": 4, "I64": 8, "BOOL": 1, "I16": 2, "I8": 1, "U8": 1}, 0
    for name, tensor in sorted(header.items(), key=lambda item: item[1]["data_offsets"]):
        assert tensor["data_offsets"] == [
            end,
            end := end + sizes[tensor["dtype"]] * np.prod(tensor["shape"], dtype=int),
        ]
        assert (tensor["dtype"] in ("I8", "I16")) == (f"{name}.scale" in header)
    assert (name, end) == ("__checksum__", len(data))
    assert content[-4:] == zlib.crc32(content[:-4]).to_bytes(4, "little")


def test_the_format_page_names_every_operator():
    root = Path(__file__).parents[1]
    sources = "".join(path.read_text() for path in root.glob("src/ops/*.cpp"))
    operators = re.findall(r'\{"(\w+)", \w+, make_', sources)
    assert {"recurrent", "loop", "pad"} <= set(operators)
    assert [name for name in operators if f"`{name}`" not in (root / "docs/format.md").read_text()] == []


@every_precision
def test_a_truncated_file_or_a_flipped_bit_is_refused_by_name(tmp_path, precision):
    content, rng = current(precision).read_bytes(), np.random.default_rng(0)
    for place in [*range(10), *rng.integers(len(content), size=100), len(content) - 1]:
        assert_refused(tmp_path, content[:place], "truncated")
        flipped = bytearray(content)
        flipped[place] ^= 1 << int(rng.integers(8))
        assert_refused(tmp_path, flipped, "damaged|truncated")


@every_precision
def test_a_newer_file_is_refused_by_name(tmp_path, precision):
    header, data = split(current(precision).read_bytes())
    header["__metadata__"]["version"] = str(FORMAT_VERSION + 1)
    assert_refused(tmp_path, join(header, data), f"version {FORMAT_VERSION + 1}.*newer")


def containers(tree):
    """Every list and dict in a JSON value."""
    if isinstance(tree, dict | list) and tree:
        yield tree
        for child in tree.values() if isinstance(tree, dict) else tree:
            yield from containers(child)


@every_precision
def test_any_value_anywhere_in_the_program_gives_an_answer_or_an_error(precision):
    header, data = split(current(precision).read_bytes())
    original, x, rng = header["__metadata__"]["program"], example()[0], np.random.default_rng(0)
    values = [None, -1, 0, 3, 2**63 - 1, 10**30, 0.5, True, "", "x", "\ud800", [], [0], [[]], {}]
    outcomes = set()
    for _ in range(400):
        program = json.loads(original)
        # Python reads the ports and the plan itself, so they get half the attention.
        parents = list(containers(program if rng.integers(2) else [program["inputs"], program["outputs"]]))
        parent = parents[rng.integers(len(parents))]
        keys = list(parent) if isinstance(parent, dict) else range(len(parent))
        parent[keys[rng.integers(len(keys))]] = values[rng.integers(len(values))]
        header["__metadata__"]["program"] = json.dumps(program)
        try:
            model = brnn_rt.load(join(header, data), threads=1, limits=brnn_rt.Limits(max_tensor_bytes=2**24))
            model(x), model.run({"x": x}, lengths=[7]), model.stream(chunk=4, lookahead=2).push(x)
            outcomes.add("answer")
        except brnn_rt.Error:
            outcomes.add("error")
    assert outcomes == {"answer", "error"}


@every_precision
def test_overwriting_a_file_does_not_harm_a_loaded_model(tmp_path, precision):
    path, (x, y) = Path(shutil.copy(current(precision), tmp_path)), example()
    model = brnn_rt.load(path)
    path.write_bytes(b"gone")
    assert_close(model(x), y, TOLERANCES[precision])


def test_graphs_nested_past_the_limit_are_refused_and_the_limit_can_be_set():
    graph = plain = Graph(["yes"], ["yes"], [])
    for _ in range(33):
        graph = Graph(["yes"], ["y"], [Node("if", ["yes", "yes"], ["y"], {"then": graph, "else": plain})])
    content = serialise(Program([Port("yes", "bool", [])], [Port("y", "bool", [])], graph, {}))
    with pytest.raises(brnn_rt.ModelError, match=r"32 \(max_graph_depth\)"):
        brnn_rt.load(content)
    assert brnn_rt.load(content, limits=brnn_rt.Limits(max_graph_depth=33))(np.True_)

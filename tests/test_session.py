"""brnn_rt under code that was written for onnxruntime."""

import numpy as np
import onnx
import pytest
from conftest import assert_close
from user_files import saved, tagger

import brnn_rt
from brnn_rt.tools.peers import import_onnxruntime

FEEDS = {
    "ids": np.array([[1, 5, 9, 2], [7, 3, 0, 0]]),
    "lengths": np.array([4, 2], np.int32),
    "state": np.full((2, 2, 8), 0.1, np.float32),
}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    model = tagger()
    model.producer_name, model.domain, model.model_version = "maker", "org.example", 7
    model.doc_string, model.graph.doc_string = "a tagger", "its graph"
    onnx.helper.set_model_props(model, {"character": "a\nb"})
    return saved(model, tmp_path_factory.mktemp("session") / "tagger.onnx")


def program(ort, source):
    ort.set_default_logger_severity(3)
    options = ort.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.execution_mode = ort.ExecutionMode.ORT_SEQUENTIAL
    options.enable_cpu_mem_arena = False
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    assert "CPUExecutionProvider" in ort.get_available_providers()
    session = ort.InferenceSession(source, sess_options=options, providers=[("CPUExecutionProvider", {})])
    meta = session.get_modelmeta()
    facts = [
        [(port.name, port.type, port.shape) for port in session.get_inputs()],
        [(port.name, port.type, len(port.shape)) for port in session.get_outputs()],
        (meta.producer_name, meta.graph_name, meta.domain, meta.version, meta.custom_metadata_map),
        (meta.description, meta.graph_description),
        (ort.get_device(), session.get_providers(), session.get_overridable_initializers()),
        session.get_session_options().get_session_config_entry("session.intra_op.allow_spinning"),
    ]
    runs = [session.run(names, FEEDS, ort.RunOptions()) for names in (None, [], ["final"], ["final", "y"])]
    return facts, runs


@pytest.mark.parametrize("form", ["path", "text", "bytes", "brnn path", "brnn bytes"])
def test_a_program_sees_what_onnxruntime_shows(path, form):
    source = path
    if form.startswith("brnn"):
        source = path.with_suffix(".brnn")
        source.write_bytes(brnn_rt.load(path).to_bytes())
    source = source.read_bytes() if form.endswith("bytes") else str(source) if form == "text" else source
    (facts, runs), (right_facts, right_runs) = program(brnn_rt, source), program(import_onnxruntime(), path)
    assert facts == right_facts
    for outputs, right_outputs in zip(runs, right_runs, strict=True):
        assert type(outputs) is list
        for got, want in zip(outputs, right_outputs, strict=True):
            assert got.dtype == want.dtype
            assert_close(got, want)


def test_options_reach_the_model(path):
    options = brnn_rt.SessionOptions()
    options.intra_op_num_threads = 1
    options.add_session_config_entry("brnn_rt.precision", "int16")
    model = brnn_rt.InferenceSession(path, options).model
    assert (model.threads, model.precision) == (1, "int16")


def test_another_provider_gets_a_warning_and_the_cpu(path):
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        session = brnn_rt.InferenceSession(path, providers=["CUDAExecutionProvider", "CPUExecutionProvider"])
    assert session.get_providers() == ["CPUExecutionProvider"]


@pytest.mark.parametrize("option", ["enable_profiling", "optimized_model_filepath"])
def test_an_option_that_promises_a_file_is_refused(path, option):
    options = brnn_rt.SessionOptions()
    setattr(options, option, "yes")
    with pytest.raises(brnn_rt.InputError, match=option):
        brnn_rt.InferenceSession(path, options)


@pytest.mark.parametrize(("names", "feeds", "word"), [(["z"], FEEDS, "'z'"), ("y", FEEDS, "list"), (None, {}, "ids")])
def test_wrong_names_are_refused(path, names, feeds, word):
    with pytest.raises(brnn_rt.InputError, match=word):
        brnn_rt.InferenceSession(path).run(names, feeds)

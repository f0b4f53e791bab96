"""Real exporters' files come out as native layers, with their frameworks' results."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import Case, assert_close, corpus_cases
from lifted import FIXTURES, Converted

LAYERS = {
    "exports/keras3_masked_stack": "gru<> gru<>",
    "exports/keras3_masked_states": "gru<>",
    "exports/keras3_masked_rnn_sum": "rnn<>",
    "exports/keras3_hard_sigmoid_relu": "gru<>",
    "exports/keras3_swish": "gru<>",
    "exports/keras3_reset_before": "gru<>",
    "exports/keras3_static": "gru<> gru<>",
    "exports/keras3_stacked_cells": "gru> lstm>",
    "exports/keras2_recurrent_dropout": "gru<>",
    "exports/keras2_masked_states": "lstm<>",
    "exports/keras3_torch_states": "gru<>",
    "exports/keras3_torch_masked": "rnn<>",
    "exports/torch_scripted_loops": "rnn< lstm>",
    "exports/torch_traced_cells": "gru<>",
    "exports/torch_coupled_gates": "lstm>",
    "exports/torch_joined_operands": "gru>",
    "exports/torch_alternating": "gru> gru< gru> gru<",
    "exports/torch_dynamo_rnn": "rnn<> rnn<>",
    "exports/torch_dynamo_time_first": "gru<> gru<>",
    "architectures/phoneme_peepholes": "lstm<>",
    "architectures/sentiment_small": "lstm<>",
    "architectures/taglm": "lstm<> gru<> gru<>",
    "architectures/highway": " ".join(["lstm> lstm<"] * 4),
}


@pytest.mark.parametrize("name", LAYERS)
def test_export_is_native(name):
    case = Case(FIXTURES / name)
    converted = Converted(case.model)
    assert sorted(converted.layers.split()) == sorted(LAYERS[name].split())
    assert not converted.reverses
    converted.assert_as_saved(case)


@pytest.mark.parametrize("case", [*corpus_cases("exports/keras3_*"), *corpus_cases("exports/tf2onnx*")])
def test_keras_corpus_has_only_bidirectional_layers(case):
    converted = Converted(case.model)
    assert {layer[-2:] for layer in converted.layers.split()} == {"<>"}
    assert not converted.reverses


@pytest.mark.parametrize("name", ["keras3_masked_rnn_sum", "keras3_hard_sigmoid_relu", "keras2_recurrent_dropout"])
def test_lifted_model_streams(name):
    case = Case(FIXTURES / "exports" / name)
    stream = Converted(case.model).model.stream(chunk=4, lookahead=12)
    (x,), (want,) = (arrays.values() for arrays in case.data()[2])
    blocks = [stream.push(block) for block in np.array_split(x, 5, axis=1)]
    assert_close(np.concatenate([*blocks, stream.flush()], axis=1), want)


def test_empty_input_runs_once_lifted():
    model = Converted(FIXTURES / "exports/keras3_hard_sigmoid_relu/model.onnx").model
    assert model(np.zeros((2, 0, 5), np.float32)).shape == (2, 0, 7)
    assert model(np.zeros((0, 3, 5), np.float32)).shape == (0, 3, 7)


def test_architectures_example_passes_on_its_saved_exports():
    script, folder = Path(__file__).parents[1] / "examples/architectures/run.py", FIXTURES / "architectures"
    command = [sys.executable, script, "--no-export", "--folder", folder]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", env=os.environ | {"COLUMNS": "120"})
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("pass") == len(list(folder.iterdir())) == 15

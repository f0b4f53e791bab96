"""Every case of the corpus, from its ONNX file and from its conversion."""

import pytest
from conftest import assert_close, corpus_cases

import brnn_rt


def check(case, model):
    for feeds, expected in case.data():
        outputs = model.run(feeds)
        assert outputs.keys() == expected.keys()
        for name, want in expected.items():
            assert_close(outputs[name], want, case.settings["tolerance"])


@pytest.mark.parametrize("case", corpus_cases())
def test_case(case, tmp_path):
    try:
        model = brnn_rt.load(case.model, threads=1)
    except brnn_rt.ModelError:
        if case.settings.get("may_refuse"):
            return
        raise
    check(case, model)
    brnn_rt.convert(case.model, tmp_path / "model.brnn")
    check(case, brnn_rt.load(tmp_path / "model.brnn"))

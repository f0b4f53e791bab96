"""Runs the manual's examples, and the programs in examples/."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import corpus_case
from user_files import brnn, demo_line, loudness, saved, stack, tone_between

import brnn_rt
from brnn_rt.tools import demo

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# A block is exempt if the line before it is <!-- not run: REASON -->.
BLOCK = re.compile(r"^(<!-- not run: .+ -->\n+)?```(\w+)\n((?s:.*?))^```", re.MULTILINE)


def blocks(page, language):
    text = page.read_text(encoding="utf-8") if page.exists() else ""
    # Blank lines in front make a traceback give the page's own line numbers.
    return [
        "\n" * text.count("\n", 0, match.start(3)) + match[3]
        for match in BLOCK.finditer(text)
        if match[2] == language and not match[1]
    ]


@pytest.fixture
def readers_folder(tmp_path, monkeypatch):
    """The files that the examples speak of."""
    monkeypatch.chdir(tmp_path)
    brnn_rt.convert(saved(stack(80, 30, hidden=16), "model.onnx"), "model.brnn", check=False)
    np.save("x.npy", np.random.default_rng(0).standard_normal((1, 100, 80), np.float32))
    Path("labels.txt").write_text("\n".join("abcdefghijklmnopqrstuvwxyz'-"))
    shutil.copy(demo.MODEL, "ocr.brnn")
    demo_line()[0].save("line.png")


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_python_examples_run(page, readers_folder):
    namespace = {"__name__": "__main__"}
    for block in blocks(page, "python"):
        exec(compile(block, page, "exec"), namespace)
    for name, test in namespace.items():
        if name.startswith("test_"):
            test()


@pytest.mark.parametrize("name", ["cli.md", "validation.md"])
def test_commands_run(name, readers_folder):
    lines = [line for block in blocks(ROOT / "docs" / name, "sh") for line in block.splitlines() if line]
    assert lines
    for line in lines:
        program, *arguments = shlex.split(line, comments=True)
        outcome = brnn(*arguments)
        assert (program, outcome.status) == ("brnn", 0), f"{line}\n{outcome.err}"


@pytest.mark.parametrize("page", [page for page in [*PAGES, ROOT / "examples/README.md"] if page.exists()], ids=str)
def test_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text(encoding="utf-8"))
    targets = re.findall(r"\]\((?!\w+:)([^)#\s]+)[^)]*\)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def example(name, *arguments, stdin=b""):
    command = [sys.executable, ROOT / "examples" / name, *arguments]
    return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, check=True, timeout=120).stdout.decode()


def test_the_line_reader_example(readers_folder):
    assert example("read_line.py", "line.png").splitlines()[0] == demo_line()[1]


def test_the_speech_example(tmp_path):
    brnn_rt.convert(loudness(), tmp_path / "model.brnn", check=False)
    samples = (tone_between(0.3, 0.7, rate=16000) * 32767).astype("<i2")
    assert (
        example("detect_speech.py", tmp_path / "model.brnn", stdin=samples.tobytes()) == "0.30 speech\n0.70 silence\n"
    )


def test_the_tagger_example(tmp_path):
    case = corpus_case("real/dksplit_int8")
    brnn_rt.convert(case.model, tmp_path / "model.brnn", crf=case.folder / "crf.npz", check=False)
    assert (
        example("split_words.py", tmp_path / "model.brnn", "chatgptlogin", "openthedoor")
        == "chatgpt login\nopen the door\n"
    )

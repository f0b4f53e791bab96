"""Each operation on a tiny input, on one of the usual size and on ten times that, to show its overhead and growth."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import brnn_rt
from brnn_rt import decode

from ..pipeline import Window, run_windows
from .cases import stack_case
from .race import Record
from .stacks import TINY, Stack
from .startup import run_python
from .timing import summarise, time_block

_USUAL = Stack("LSTM", 200, 1, 80, 128, 2)
_CLASSES = 100
_SEQUENCES = 16
Calls = dict[str, Callable[[], object]]


def time_operations(threads: int, seconds: float, scratch: Path) -> Iterator[Record]:
    """What reads a model grows in layers, and what reads an input grows in steps."""
    for build, larger in ((_on_models, {"layers": 10 * _USUAL.layers}), (_on_inputs, {"steps": 10 * _USUAL.steps})):
        times: dict[str, Record] = {}
        for size, stack in {"tiny": TINY, "usual": _USUAL, "tenfold": replace(_USUAL, **larger)}.items():  # type: ignore[arg-type]
            case = stack_case("", stack, scratch)
            (scratch / "stack.brnn").write_bytes(case.content)
            for name, call in build(stack, threads, scratch).items():
                times.setdefault(name, {"operation": name, "threads": threads})[f"{size}_ms"] = _median_ms(
                    call, seconds
                )
        yield from times.values()


def _on_models(stack: Stack, threads: int, scratch: Path) -> Calls:
    source, converted, output = (scratch / name for name in ("stack.onnx", "stack.brnn", "output.brnn"))
    return {
        "load": partial(brnn_rt.load, converted, threads),
        "load as int8": partial(brnn_rt.load, converted, threads, "int8"),
        "convert": partial(brnn_rt.convert, source, output),
        "brnn convert": _command("convert", source, "-o", output),
        "brnn inspect": _command("inspect", converted),
        "brnn validate": _command("validate", converted, "--reference", source),
    }


def _on_inputs(stack: Stack, threads: int, scratch: Path) -> Calls:
    converted, inputs = scratch / "stack.brnn", scratch / "x.npy"
    model, x, rng = brnn_rt.load(converted, threads), stack.input(), np.random.default_rng(0)
    np.save(inputs, x)
    ragged = [x[:, :steps] for steps in rng.integers((stack.steps + 1) // 2, stack.steps + 1, _SEQUENCES)]
    streams = [Window().open(model) for _ in ragged]
    # As peaked as a trained model's scores, which decides how much a beam search can prune.
    scores = rng.standard_normal((stack.steps, _CLASSES), np.float32) * 5
    transitions = rng.standard_normal((_CLASSES, _CLASSES), np.float32)

    def push_many() -> None:
        model.push_many(streams, ragged)
        for stream in streams:
            stream.flush()

    return {
        "run": partial(model, x),
        f"run_many of {_SEQUENCES}": partial(model.run_many, ragged),
        "stream": partial(run_windows, model, {"x": x}, Window()),
        "stream with history": partial(run_windows, model, {"x": x}, Window(history=32)),
        "stream with blend": partial(run_windows, model, {"x": x}, Window(history=32, blend=True)),
        f"push_many of {_SEQUENCES}": push_many,
        "ctc_greedy": partial(decode.ctc_greedy, scores),
        "ctc_beam": partial(decode.ctc_beam, scores),
        "viterbi": partial(decode.viterbi, scores, transitions),
        "brnn run": _command("run", converted, inputs, "-o", scratch / "y.npy", "--threads", str(threads)),
        "brnn tune": _command("tune", converted, inputs, "--min-agreement", "0", "--threads", str(threads)),
    }


def _command(*arguments: str | Path) -> Callable[[], object]:
    return partial(run_python, ["-P", "-c", "from brnn_rt.tools.cli import main; main()", *arguments])


def _median_ms(call: Callable[[], object], seconds: float) -> float:
    return summarise(time_block(call, seconds)).median_ms

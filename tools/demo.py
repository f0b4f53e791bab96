"""The built-in line reader at work. With its own picture it needs only NumPy."""

from __future__ import annotations

import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import brnn_rt

from .arrays import Array
from .display import printable, quantity
from .pipeline import Window, read_answer, read_inputs
from .pipeline.answers import Reader
from .pipeline.windows import name_outputs

MODEL = Path(brnn_rt.__file__).parent / "data" / "line_reader.brnn"
LINE = MODEL.with_name("line.npz")
WINDOW = Window(chunk=4, lookahead=8)
_BATCH_RUNS = 21
# On a terminal the columns arrive as from a scanner, slowly enough to watch.
_COLUMNS_PER_SECOND = 400


def show(picture: Path | None = None) -> None:
    model = brnn_rt.load(MODEL)
    if picture:
        image = read_inputs(model, picture)["image"]
    else:
        with np.load(LINE) as line:
            image, text = line["pixels"][None, None] / np.float32(127.5) - 1, line["text"]
    print(f"Model   convolutions + BiLSTM + CTC, {quantity(len(model.to_bytes()), 'B')}, on {brnn_rt.isa()}")
    print(f"Input   a picture of {image.shape[3]} x {image.shape[2]} pixels" + ("" if picture else f', of "{text}"'))

    seconds = []
    for _ in range(_BATCH_RUNS):
        start = time.perf_counter()
        outputs = model.run({"image": image})
        seconds.append(time.perf_counter() - start)
    print(f"\nBatch   {printable(read_answer(model, outputs).text)}")
    print(f"        latency: the whole line, then {statistics.median(seconds) * 1e3:.2f} ms")

    stream, reader, seconds = WINDOW.open(model), Reader(model), []
    columns = WINDOW.chunk * stream.stride

    def scores() -> Iterator[Array]:
        for first in range(0, image.shape[3], columns):
            if sys.stdout.isatty():
                time.sleep(columns / _COLUMNS_PER_SECOND)
            start = time.perf_counter()
            result = stream.push(image[..., first : first + columns])
            seconds.append(time.perf_counter() - start)
            yield reader.rows(name_outputs(stream, result))[0]
        yield reader.rows(name_outputs(stream, stream.flush()))[0]

    print("\nStream  ", end="", flush=True)
    for symbol in reader.segments(scores()):
        print(symbol.label, end="", flush=True)
    print(
        f"\n        latency: {stream.latency_samples} columns, then {statistics.median(seconds) * 1e3:.2f} ms", end=""
    )
    print(f" (a push of {columns} columns; {WINDOW})")

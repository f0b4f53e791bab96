"""Measures what each window costs pyannote's segmentation model. Prints a table in Markdown.

python speech_windows.py model.onnx sample.wav sample.rttm
"""

from __future__ import annotations

import argparse
from typing import Any

import numpy as np
import soundfile
from numpy.typing import NDArray

import brnn_rt

WINDOWS = [(8, 4), (16, 8), (32, 16), (64, 32), (128, 64), (256, 128)]
SCHEMES = {"Carried": (None, False), "History 128": (128, False), "Blend, history 128": (128, True)}


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure speech detection against a stream's latency.")
    parser.add_argument("model")
    parser.add_argument("recording", help="mono, at the model's sample rate")
    parser.add_argument("labels", help="the speakers' turns, as RTTM")
    options = parser.parse_args()
    model = brnn_rt.load(options.model)
    samples, rate = soundfile.read(options.recording, dtype="float32")
    turns = np.loadtxt(options.labels, usecols=(3, 4), ndmin=2)

    whole = model(samples[None, None])[0].argmax(-1)
    time = model.program["time"]
    seconds = (time["stride"] * np.arange(len(whole))[:, None] + time["receptive_field"] // 2) / rate
    is_speech = ((seconds >= turns[:, 0]) & (seconds < turns.sum(1))).any(1)

    def scores(classes: NDArray[Any]) -> str:
        return f"{np.mean((classes > 0) == is_speech):.1%} / {np.mean(classes == whole):.0%}"

    def streamed(stream: brnn_rt.Stream) -> NDArray[Any]:
        frames = np.concatenate([stream.push(samples[None, None]), stream.flush()], 1)
        return np.asarray(frames[0].argmax(-1))

    print("Frames right about speech / with the whole run's speakers\n")
    print("| Chunk | Look-ahead | Latency, s |", " | ".join(SCHEMES), "|\n" + "|---" * 6 + "|")
    for chunk, lookahead in WINDOWS:
        streams = [model.stream(chunk, lookahead, *scheme) for scheme in SCHEMES.values()]
        cells = " | ".join(scores(streamed(stream)) for stream in streams)
        print(f"| {chunk} | {lookahead} | {streams[0].latency_samples / rate:.2f} | {cells} |")
    print(f"\nThe whole recording: {scores(whole)}")


if __name__ == "__main__":
    main()

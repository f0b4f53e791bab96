"""Says when speech starts and stops in live audio. It needs only NumPy.

The model is pyannote's segmentation network: onnx/model.onnx of onnx-community/pyannote-segmentation-3.0 on
the Hugging Face Hub. Its class 0 is silence, and the others are speakers.

    brnn convert model.onnx -o speech.brnn
    arecord -q -t raw -f S16_LE -r 16000 | python detect_speech.py speech.brnn
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

import brnn_rt

RATE = 16000
BLOCK = RATE // 10


def scores_as_they_come(stream: brnn_rt.Stream) -> Iterator[NDArray[Any]]:
    while data := sys.stdin.buffer.read(2 * BLOCK):
        samples = np.frombuffer(data, "<i2", len(data) // 2) / 32768
        yield stream.push(samples[None, None])
    yield stream.flush()


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    stream = brnn_rt.load(sys.argv[1]).stream(chunk=32, lookahead=32, history=128)
    print(f"listening, at most {stream.latency_samples / RATE:.2f} s behind", file=sys.stderr)
    frame, was_speech = 0, False
    for scores in scores_as_they_come(stream):
        for is_speech in scores[0].argmax(axis=1) > 0:
            if is_speech != was_speech:
                print(f"{frame * stream.stride / RATE:.2f} {'speech' if is_speech else 'silence'}", flush=True)
            frame, was_speech = frame + 1, is_speech


if __name__ == "__main__":
    main()

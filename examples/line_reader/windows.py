"""Measures what each window costs the demo's line reader, in fonts that it never saw. Prints a table in Markdown."""

from __future__ import annotations

import random

from lines import HELD_OUT_FONTS, font_files, random_text, render
from rapidfuzz.distance import Levenshtein

import brnn_rt
from brnn_rt.tools import demo

LINES_PER_FONT = 50
WINDOWS = [(1, 0), (1, 1), (2, 2), (4, 0), (4, 4), (4, 8), (16, 0), (16, 16)]
SCHEMES = {"Carried": (None, False), "History 8": (8, False), "Blend, history 8": (8, True)}


def main() -> None:
    model = brnn_rt.load(demo.MODEL)
    labels = model.metadata["labels"]
    rng = random.Random(2)
    texts = [(random_text(rng, rng.randint(20, 70)), font) for font in HELD_OUT_FONTS for _ in range(LINES_PER_FONT)]
    images = [render(text, font_files(font)[0], rng)[None, None] for text, font in texts]

    def accuracy(readings: list[str]) -> str:
        edits = sum(Levenshtein.distance(reading, text) for reading, (text, _) in zip(readings, texts, strict=True))
        return f"{1 - edits / sum(len(text) for text, _ in texts):.2%}"

    def streamed(stream: brnn_rt.Stream) -> list[str]:
        readings = []
        for image in images:
            decoder = brnn_rt.decode.CtcStream(labels=labels)
            readings.append(f"{decoder.push(stream.push(image)).text}{decoder.push(stream.flush()).text}")
        return readings

    print("| Chunk | Look-ahead | Latency, columns |", " | ".join(SCHEMES), "|\n" + "|---" * 6 + "|")
    for chunk, lookahead in WINDOWS:
        streams = [model.stream(chunk, lookahead, *scheme) for scheme in SCHEMES.values()]
        cells = " | ".join(accuracy(streamed(stream)) for stream in streams)
        print(f"| {chunk} | {lookahead} | {streams[0].latency_samples} | {cells} |")
    whole = [brnn_rt.decode.ctc_greedy(scores[0], labels=labels).text for scores in model.run_many(images)]
    print(f"\nWhole lines: {accuracy(whole)}")


if __name__ == "__main__":
    main()

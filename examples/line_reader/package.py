"""Puts the trained line reader and the demo's picture into the package, and measures it in fonts that it never saw.

python package.py line_reader.onnx    converts, then measures
python package.py                     measures the model that is in the package
"""

from __future__ import annotations

import argparse
import random
from pathlib import Path

import numpy as np
from lines import ALPHABET, HELD_OUT_FONTS, font_files, random_text, render
from rapidfuzz.distance import Levenshtein

import brnn_rt
from brnn_rt.tools import demo
from brnn_rt.tools.pipeline import read_answer, run_windows

DATA = Path(__file__).resolve().parents[2] / "brnn_rt" / "data"
DEMO_TEXT = "A stream reads this line as it arrives, 16 columns at a time."


def package(export: Path) -> None:
    DATA.mkdir(exist_ok=True)
    print(brnn_rt.convert(export, DATA / demo.MODEL.name, labels=list(ALPHABET), mean=0.5, std=0.5))
    line = render(DEMO_TEXT, font_files(HELD_OUT_FONTS[0])[0], random.Random(2))
    np.savez_compressed(DATA / demo.LINE.name, pixels=np.rint((line + 1) * 127.5).astype(np.uint8), text=DEMO_TEXT)


def measure(lines_per_font: int) -> None:
    model = brnn_rt.load(DATA / demo.MODEL.name)
    # Training uses the seed 1.
    rng = random.Random(2)
    print(f"\nCharacters read rightly in {lines_per_font} lines of each font; the stream has {demo.WINDOW}")
    print(f"{'font':24}{'batch':>8}{'stream':>8}")
    for font in HELD_OUT_FONTS:
        characters, batch_edits, stream_edits = 0, 0, 0
        for _ in range(lines_per_font):
            text = random_text(rng, rng.randint(20, 70))
            feeds = {"image": render(text, font_files(font)[0], rng)[None, None]}
            characters += len(text)
            batch_edits += Levenshtein.distance(read_answer(model, model.run(feeds)).text or "", text)
            stream_edits += Levenshtein.distance(
                read_answer(model, run_windows(model, feeds, demo.WINDOW)).text or "", text
            )
        print(f"{font:24}{1 - batch_edits / characters:8.2%}{1 - stream_edits / characters:8.2%}")


def main() -> None:
    parser = argparse.ArgumentParser(description="Package and measure the demo's line reader.")
    parser.add_argument("export", type=Path, nargs="?", help="the ONNX file that train.py wrote")
    parser.add_argument("--lines", type=int, default=200, help="for each font")
    options = parser.parse_args()
    if options.export:
        package(options.export)
    measure(options.lines)


if __name__ == "__main__":
    main()

"""Reads pictures of single lines of text, and shows the runners-up where the model is unsure.

    python read_line.py line.png
    python read_line.py --model ocr.brnn line.png

The default model is the built-in one. Another must have been converted with --labels and --image-height.
"""

from __future__ import annotations

import argparse
import math

import brnn_rt
from brnn_rt.tools.demo import MODEL
from brnn_rt.tools.pipeline import read_inputs
from brnn_rt.tools.pipeline.answers import Reader


def main() -> None:
    parser = argparse.ArgumentParser(description="Read lines of text.")
    parser.add_argument("pictures", nargs="+")
    parser.add_argument("--model", default=MODEL)
    options = parser.parse_args()

    model = brnn_rt.load(options.model)
    labels, blank = model.metadata["labels"], model.metadata["blank"]
    for picture in options.pictures:
        # For the best reading alone, this is all: brnn_rt.predict(model, picture).text
        (scores,) = Reader(model).rows(model.run(read_inputs(model, picture)))
        best, *others = brnn_rt.decode.ctc_beam(scores, beam_width=16, n_best=3, blank=blank, labels=labels)
        print(best.text)
        for other in others:
            if (odds := math.exp(other.log_prob - best.log_prob)) > 0.1:
                print(f"  or, {odds:.0%} as likely: {other.text}")


if __name__ == "__main__":
    main()

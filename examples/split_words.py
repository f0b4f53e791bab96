"""A BiLSTM-CRF tagger that splits run-together words: "chatgptlogin" gives "chatgpt login". It needs only NumPy.

The model is DKSplit by ABTdomain (CC BY 4.0); the dksplit package on PyPI holds its ONNX file and its CRF scores.

    brnn convert dksplit-int8.onnx -o split.brnn --crf dksplit.npz
    python split_words.py split.brnn chatgptlogin openaikey
"""

from __future__ import annotations

import string
import sys

import numpy as np

import brnn_rt

IDS = {character: number for number, character in enumerate(string.ascii_lowercase + string.digits, 2)}
UNKNOWN = 1
STARTS_A_WORD = 1


def main() -> None:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    model, names = brnn_rt.load(sys.argv[1]), [name.lower() for name in sys.argv[2:]]
    crf = {name: np.array(scores, np.float32) for name, scores in model.metadata["crf"].items()}
    # The names differ in length. They are batched inside, and each gets the result that it would get alone.
    results = model.run_many([np.array([[IDS.get(character, UNKNOWN) for character in name]]) for name in names])
    for name, emissions in zip(names, results, strict=True):
        tags = brnn_rt.decode.viterbi(emissions[0], **crf).tags
        print("".join(" " * (tag == STARTS_A_WORD) + letter for letter, tag in zip(name, tags, strict=True)).strip())


if __name__ == "__main__":
    main()

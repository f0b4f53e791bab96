"""The decoders against brute force."""

from collections import defaultdict
from itertools import groupby, pairwise, product

import numpy as np
import pytest
from conftest import corpus_case
from hypothesis import given
from hypothesis import strategies as st

import brnn_rt
from brnn_rt.decode import CtcStream, ctc_beam, ctc_greedy, viterbi

seeds = st.integers(0, 999)


def random_probabilities(frames, classes, seed):
    return np.random.default_rng(seed).dirichlet(np.full(classes, 0.7), frames).astype(np.float32).clip(1e-9)


def collapsed(path, blank):
    """Each symbol with the frame where its run starts."""
    runs = [(symbol, next(run)[0]) for symbol, run in groupby(enumerate(path), lambda pair: pair[1])]
    return [run for run in runs if run[0] != blank]


def as_kind(probabilities, kind):
    logarithms = np.log(probabilities)
    return [probabilities, logarithms, logarithms + 30 * np.cos(np.arange(len(logarithms)))[:, None]][kind]


@given(st.integers(0, 30), st.sampled_from([1, 2, 3, 9, 70]), st.integers(0, 2), st.sampled_from([0, -1]), seeds)
def test_greedy(frames, classes, kind, blank, seed):
    probabilities = random_probabilities(frames, classes, seed)
    want = collapsed(probabilities.argmax(1), blank % classes)
    got = ctc_greedy(as_kind(probabilities, kind), blank)
    assert list(zip(got.ids, got.frames, strict=True)) == want
    assert got.confidences == pytest.approx([probabilities[frame, symbol] for symbol, frame in want], rel=1e-4)
    assert got.log_prob == pytest.approx(np.log(probabilities.max(1)).sum(), abs=1e-3)


@given(st.lists(st.integers(0, 30), max_size=9), seeds)
def test_streaming_greedy_merges_repeats_across_blocks(borders, seed):
    scores, labels = random_probabilities(30, 3, seed), "-ab"
    decoder, parts = CtcStream(labels=labels), []
    decoder.push(scores[:3])
    decoder.reset()
    for block in np.split(scores, sorted(borders)):
        guess = decoder.peek(block[None])
        parts.append(decoder.push(block))
        assert guess == parts[-1]
    want = ctc_greedy(scores, labels=labels)
    assert "".join(part.text for part in parts) == want.text
    assert [frame for part in parts for frame in part.frames] == want.frames


@given(st.integers(0, 5), st.integers(2, 4), st.integers(0, 2), st.sampled_from([0, 1, -1]), seeds)
def test_a_wide_beam_sums_every_alignment(frames, classes, kind, blank, seed):
    probabilities = random_probabilities(frames, classes, seed)
    totals, likeliest = defaultdict(float), {}
    for path in product(range(classes), repeat=frames):
        runs, chance = collapsed(path, blank % classes), probabilities[range(frames), path].prod(dtype=float)
        ids = tuple(symbol for symbol, _ in runs)
        totals[ids] += chance
        likeliest[ids] = max(likeliest.get(ids, (0, [])), (chance, [frame for _, frame in runs]))
    got = ctc_beam(as_kind(probabilities, kind), 1024, 1024, blank)
    assert {tuple(each.ids): np.exp(each.log_prob) for each in got} == pytest.approx(totals, rel=1e-3)
    assert all(a.log_prob >= b.log_prob for a, b in pairwise(got))
    assert got[0].frames == likeliest[tuple(got[0].ids)][1]
    assert got[0].confidences == pytest.approx(probabilities[got[0].frames, got[0].ids], rel=1e-4)


@given(st.integers(1, 25), st.sampled_from([2, 3, 12, 75]), st.integers(1, 5), seeds)
def test_a_narrow_beam_keeps_what_the_textbook_search_keeps(frames, classes, width, seed):
    probabilities = random_probabilities(frames, classes, seed)
    beam = {(): (1.0, 0.0)}
    for frame in probabilities.astype(float):
        grown = defaultdict(lambda: np.zeros(2))
        for prefix, (blank, symbol) in beam.items():
            grown[prefix] += ((blank + symbol) * frame[0], symbol * frame[prefix[-1]] if prefix else 0)
            for new in range(1, classes):
                grown[(*prefix, new)][1] += (blank if prefix[-1:] == (new,) else blank + symbol) * frame[new]
        beam = dict(sorted((item for item in grown.items() if item[1].any()), key=lambda item: -item[1].sum())[:width])
    got = ctc_beam(probabilities, width, width)
    assert [tuple(each.ids) for each in got] == list(beam)
    assert [each.log_prob for each in got] == pytest.approx([np.log(sum(pair)) for pair in beam.values()])


@given(st.integers(1, 5), st.integers(1, 4), st.booleans(), seeds)
def test_viterbi(steps, tags, has_ends, seed):
    rng = np.random.default_rng(seed)
    emissions, transitions, (start, end) = (rng.standard_normal((rows, tags), np.float32) for rows in (steps, tags, 2))
    transitions[0, 1:] = -np.inf

    def score(path):
        ends = start[path[0]] + end[path[-1]] if has_ends else 0
        return ends + emissions[range(steps), path].sum() + transitions[path[:-1], path[1:]].sum()

    best = max(map(list, product(range(tags), repeat=steps)), key=score)
    got = viterbi(emissions, transitions, *((start, end) if has_ends else ()))
    assert (got.tags, got.score) == (best, pytest.approx(score(best), abs=1e-5))


@pytest.mark.parametrize("decode", [ctc_greedy, ctc_beam, lambda *a, **k: viterbi(*a, np.eye(4), **k)])
def test_a_batch_never_reads_its_padding(decode):
    scores, lengths = random_probabilities(18, 4, 0).reshape(3, 6, 4), [6, 0, 4]
    scores[1], scores[2, 4:] = np.nan, np.nan
    assert decode(scores, lengths=lengths) == [decode(row[:n]) for row, n in zip(scores, lengths, strict=True)]
    with pytest.raises(brnn_rt.InputError, match=r"row 1: .*nan"):
        decode(scores)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: ctc_greedy(x[0]), r"got shape \[4\]"),
        (lambda x: ctc_greedy(x, 4), "blank is 4"),
        (lambda x: ctc_greedy(x, labels="abc"), "3 labels, expected one for each of 4"),
        (lambda x: ctc_greedy(x, kind="odds"), "kind is 'odds'"),
        (lambda x: ctc_greedy(x - 1, kind="probabilities"), "frame 0 does not hold probabilities"),
        (lambda x: ctc_greedy(x[None], lengths=[9]), "row 0 has length 9"),
        (lambda x: ctc_beam(x, 0), "beam_width is 0"),
        (lambda x: ctc_beam(x, 2, 3), "n_best is 3"),
        (lambda x: CtcStream().push(np.stack([x, x])), "one row"),
        (lambda x: viterbi(x, np.eye(3)), r"transitions: expected shape \[4, 4\]"),
        (lambda x: viterbi(x, np.eye(4), end=[1.0]), r"end: expected shape \[4\]"),
    ],
)
def test_wrong_arguments(call, message):
    with pytest.raises(brnn_rt.InputError, match=message):
        call(random_probabilities(5, 4, 0))


def test_dksplit_splits_words():
    case = corpus_case("real/dksplit_int8")
    text, crf = "chatgptlogin", np.load(case.folder / "crf.npz")
    emissions = brnn_rt.load(case.model)([[ord(letter) - ord("a") + 2 for letter in text]])
    path = viterbi(emissions[0], crf["transitions"], crf["start_transitions"], crf["end_transitions"])
    assert "".join(" " * tag + letter for tag, letter in zip(path.tags, text, strict=True)).strip() == "chatgpt login"

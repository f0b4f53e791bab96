"""From scores to answers: greedy and beam CTC, and Viterbi for a CRF.

Each takes one sequence, `[steps, classes]`, or a batch, `[rows, steps, classes]`, for which it gives a list.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar

import numpy as np

from . import _core
from ._arguments import row_lengths, whole_number
from ._arrays import to_core
from ._errors import InputError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

__all__ = ["CtcStream", "Hypothesis", "TagPath", "ctc_beam", "ctc_greedy", "viterbi"]

# Log-probabilities are logits. "auto" takes a frame for probabilities if none is negative and they sum to 1.
Kind = Literal["auto", "probabilities", "logits"]
_KINDS = ("auto", "probabilities", "logits")
_START = (0, 0)
_MAX_BEAM_WIDTH = 1 << 16

_Answer = TypeVar("_Answer")


class Hypothesis(NamedTuple):
    """Symbols, each with the frame where it starts and its probability there. `text` needs labels."""

    ids: list[int]
    frames: list[int]
    confidences: list[float]
    log_prob: float
    text: str | None


class TagPath(NamedTuple):
    tags: list[int]
    score: float


def ctc_greedy(
    scores: ArrayLike,
    blank: int = 0,
    *,
    lengths: ArrayLike | None = None,
    labels: Sequence[str] | None = None,
    kind: Kind = "auto",
) -> Any:
    """The Hypothesis made of each frame's best class, without repeats and blanks.

    `labels` has an entry for each class, the blank too. A blank of -1 is the last class.
    """
    array = _scores(scores, "scores")
    settings = _ctc_settings(array, blank, labels, kind)
    return _each_row(array, lengths, lambda row: _hypothesis(_core.ctc_greedy(row, *settings, _START)[0], labels))


def ctc_beam(
    scores: ArrayLike,
    beam_width: int = 16,
    n_best: int = 1,
    blank: int = 0,
    *,
    lengths: ArrayLike | None = None,
    labels: Sequence[str] | None = None,
    kind: Kind = "auto",
) -> Any:
    """A list of the `n_best` likeliest Hypotheses, best first, by prefix beam search.

    `log_prob` sums a hypothesis's alignments that stayed in the beam; its frames are those of the likeliest.
    """
    array = _scores(scores, "scores")
    width = whole_number("beam_width", beam_width, 1, _MAX_BEAM_WIDTH)
    settings = (*_ctc_settings(array, blank, labels, kind), width, whole_number("n_best", n_best, 1, width))
    return _each_row(array, lengths, lambda row: [_hypothesis(each, labels) for each in _core.ctc_beam(row, *settings)])


class CtcStream:
    """Greedy CTC on a stream's blocks. Repeats merge across their borders, and frames count from the start."""

    def __init__(self, blank: int = 0, labels: Sequence[str] | None = None, kind: Kind = "auto") -> None:
        self._settings = (blank, labels, kind)
        self._position = _START

    def push(self, scores: ArrayLike) -> Hypothesis:
        """The symbols that start in these frames of one row."""
        hypothesis, self._position = self._decode(scores)
        return hypothesis

    def peek(self, scores: ArrayLike) -> Hypothesis:
        """What `push` would give, for frames that are not final."""
        return self._decode(scores)[0]

    def reset(self) -> None:
        self._position = _START

    def _decode(self, scores: ArrayLike) -> tuple[Hypothesis, tuple[int, int]]:
        array = _scores(scores, "scores")
        if array.ndim == 3 and 1 not in array.shape[:2]:
            raise InputError(f"scores: expected the frames of one row, got shape {list(array.shape)}")
        settings = _ctc_settings(array, *self._settings)
        fields, position = _core.ctc_greedy(array.reshape(-1, array.shape[-1]), *settings, self._position)
        return _hypothesis(fields, self._settings[1]), position


def viterbi(
    emissions: ArrayLike,
    transitions: ArrayLike,
    start: ArrayLike | None = None,
    end: ArrayLike | None = None,
    *,
    lengths: ArrayLike | None = None,
) -> Any:
    """The best TagPath of a linear-chain CRF. `transitions[i, j]` scores tag i followed by j; -inf forbids."""
    array = _scores(emissions, "emissions")
    tags = array.shape[-1]
    table = _shaped(transitions, "transitions", (tags, tags))
    first = None if start is None else _shaped(start, "start", (tags,))
    last = None if end is None else _shaped(end, "end", (tags,))
    return _each_row(array, lengths, lambda row: TagPath(*_core.viterbi(row, table, first, last)))


def _floats(values: ArrayLike, name: str) -> NDArray[Any]:
    if type(values) is np.ndarray and values.dtype == np.float32 and values.flags.c_contiguous and values.flags.aligned:
        return values
    return to_core(values, name, "float32", "float32")


def _scores(values: ArrayLike, name: str) -> NDArray[Any]:
    array = _floats(values, name)
    if array.ndim not in (2, 3) or array.shape[-1] == 0:
        raise InputError(f"{name}: expected [steps, classes] or [rows, steps, classes], got shape {list(array.shape)}")
    return array


def _shaped(values: ArrayLike, name: str, shape: tuple[int, ...]) -> NDArray[Any]:
    array = _floats(values, name)
    if array.shape != shape:
        raise InputError(f"{name}: expected shape {list(shape)} for {shape[0]} tags, got {list(array.shape)}")
    return array


def _ctc_settings(scores: NDArray[Any], blank: int, labels: Sequence[str] | None, kind: str) -> tuple[int, int]:
    classes = scores.shape[-1]
    if labels is not None and len(labels) != classes:
        raise InputError(f"there are {len(labels)} labels, expected one for each of {classes} classes, the blank too")
    if kind not in _KINDS:
        raise InputError(f"kind is {kind!r}, expected one of {_KINDS}")
    return whole_number("blank", blank, -classes, classes - 1), _KINDS.index(kind)


def _hypothesis(fields: tuple[list[int], list[int], list[float], float], labels: Sequence[str] | None) -> Hypothesis:
    return Hypothesis(*fields, None if labels is None else "".join([labels[index] for index in fields[0]]))


def _each_row(
    array: NDArray[Any], lengths: ArrayLike | None, decode: Callable[[NDArray[Any]], _Answer]
) -> _Answer | list[_Answer]:
    if array.ndim == 2:
        return decode(array if lengths is None else array[: row_lengths(lengths, 1, len(array))[0]])
    rows, steps, _ = array.shape
    answers = []
    for row, length in enumerate([steps] * rows if lengths is None else row_lengths(lengths, rows, steps)):
        try:
            answers.append(decode(array[row, :length]))
        except InputError as error:
            raise InputError(f"row {row}: {error}") from None
    return answers

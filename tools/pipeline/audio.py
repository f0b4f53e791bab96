"""From a recording to a model's input."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from io import BufferedReader
from pathlib import Path
from typing import Any

import numpy as np
import soundfile  # type: ignore[import-untyped, unused-ignore]
import soxr  # type: ignore[import-untyped, unused-ignore]

from brnn_rt import InputError

from ..arrays import Array

_BLOCK = 1 << 16
_RAW_TYPES = {"s16": ("<i2", 1 << 15), "s32": ("<i4", 1 << 31), "f32": ("<f4", 1)}
# A rate that is wrong by more than this is a damaged header, which would fill the memory.
_MAX_UPSAMPLING = 100


def read(path: Path, settings: dict[str, Any]) -> Array:
    """One row of a batch, at the rate and in the layout of the model's `audio` metadata."""
    try:
        with path.open("rb") as file, soundfile.SoundFile(file) as recording:
            blocks = prepare(_read_blocks(recording), recording.samplerate, settings)
            return np.concatenate(list(blocks), axis=settings["axes"].index("t"))
    except soundfile.LibsndfileError as error:
        raise InputError(f"cannot read the recording: {error.error_string}") from error


def read_raw(source: BufferedReader, sample_format: str, channels: int) -> Iterator[Array]:
    """Headerless samples as [samples, channels], each block as soon as it has arrived."""
    if source.peek(4)[:4] in (b"RIFF", b"fLaC", b"OggS"):
        raise InputError("standard input holds an audio file, not raw samples; give the file's name instead")
    dtype, full_scale = _RAW_TYPES[sample_format]
    frame_bytes = np.dtype(dtype).itemsize * channels
    pending = b""
    while arrived := source.read1(_BLOCK):
        pending += arrived
        whole = len(pending) - len(pending) % frame_bytes
        yield np.frombuffer(pending[:whole], dtype).reshape(-1, channels).astype(np.float32) / np.float32(full_scale)
        pending = pending[whole:]


def prepare(blocks: Iterable[Array], rate: int, settings: dict[str, Any]) -> Iterator[Array]:
    """Turns blocks of [samples, channels] into blocks of the model's input. There is always at least one."""
    mono = _resample((block.mean(axis=1) for block in blocks), rate, settings["sample_rate"])
    frames = _frame(mono, settings["frame"], settings["hop"]) if "hop" in settings else (b[:, None] for b in mono)
    for block in frames:
        yield np.einsum(f"bctf->{settings['axes']}", block[None, None])


def _read_blocks(recording: soundfile.SoundFile) -> Iterator[Array]:
    # Not `blocks`, which trusts the length in the header: a recorder that was interrupted leaves that wrong.
    while len(block := recording.read(_BLOCK, "float32", always_2d=True)):
        yield block


def _resample(blocks: Iterable[Array], rate: int, wanted: int) -> Iterator[Array]:
    nothing = np.zeros(0, np.float32)
    if rate == wanted:
        yield from blocks
        yield nothing
        return
    if rate * _MAX_UPSAMPLING < wanted:
        raise InputError(f"a sample rate of {rate} Hz is too far below the model's {wanted} Hz")
    resampler = soxr.ResampleStream(rate, wanted, 1)
    for block in blocks:
        yield resampler.resample_chunk(block)
    yield resampler.resample_chunk(nothing, last=True)


def _frame(blocks: Iterable[Array], size: int, hop: int) -> Iterator[Array]:
    """Frames that each end with `hop` new samples. Silence comes before the first and completes the last."""
    pending = np.zeros(size - hop, np.float32)
    for block in blocks:
        pending = np.concatenate([pending, block])
        count = (len(pending) - (size - hop)) // hop
        yield pending[hop * np.arange(count)[:, None] + np.arange(size)]
        pending = pending[count * hop :]
    if len(pending) > size - hop:
        yield np.pad(pending, (0, size - len(pending)))[None]

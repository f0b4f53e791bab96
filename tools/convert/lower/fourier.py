"""Fourier transforms of short frames, as products with the basis."""

import numpy as np

from ..program import Array
from .call import Call, Result, UnsupportedError, lowers

# The basis grows with the square of the frame.
_MAX_FRAME = 4096


def _identity(length: int) -> Array:
    if not 0 < length <= _MAX_FRAME:
        raise UnsupportedError(f"frames of {length} samples are not supported; the most is {_MAX_FRAME}")
    return np.eye(length)


def _rows(spectra: Array) -> Array:
    """Given one column for each input: the real and the imaginary row of each output."""
    return np.stack([spectra.real, spectra.imag], axis=1).reshape(2 * len(spectra), -1)


@lowers("STFT")
def _stft(call: Call) -> Result:
    b, x, step = call.builder, call.input(0), int(call.constant(1, "frame_step").item())
    window = call.constant(2, "window") if call.has(2) else None
    length = int(call.constant(3, "frame_length").item()) if window is None or call.has(3) else len(window)
    if call.rank(x) == 2:
        x = b.unsqueeze(x, [2])
    if call.size(x, 2) != 1:
        raise UnsupportedError("a complex signal is not supported")
    bins = length // 2 + 1 if call.flag("onesided", True) else length
    basis = np.fft.fft(_identity(length) * (1 if window is None else window), axis=0)[:bins]
    attrs = {"kernel": [length], "strides": [step], "dilations": [1], "pads": [0, 0], "groups": 1, "keep_float": True}
    return b.reshape(b.add("conv", [x, b.constant(_rows(basis))], **attrs), [0, 0, bins, 2])


@lowers("DFT")
def _dft(call: Call) -> Result:
    b, x, inverse, onesided = call.builder, call.input(0), call.flag("inverse"), call.flag("onesided")
    axis = int(call.constant(2, "axis").item()) if call.has(2) else call.attr("axis", -2 if call.version >= 20 else 1)
    count, parts, to_real = call.size(x, axis), call.size(x, -1), inverse and onesided
    length = int(call.constant(1, "dft_length").item()) if call.has(1) else 2 * (count - 1) if to_real else count
    _identity(length)
    inputs = np.kron(_identity(count), [1, 1j][:parts])
    if to_real:
        rows = np.fft.irfft(inputs, length, axis=0)
    else:
        spectra = (np.fft.ifft if inverse else np.fft.fft)(inputs, length, axis=0)
        rows = _rows(spectra[: length // 2 + 1 if onesided else length])
    leading = [0] * (call.rank(x) - 2)
    frames = b.reshape(call.move_axis(x, axis, -2), [*leading, count * parts])
    y = b.add("dense", [frames, b.constant(rows)], keep_float=True)
    return call.move_axis(b.reshape(y, [*leading, -1, 1 if to_real else 2]), -2, axis)

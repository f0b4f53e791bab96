"""From a picture to a model's input."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from brnn_rt import InputError

from .files import decoding

MAX_COLUMNS = 500_000
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "AVIF", "JPEG2000")


def read(path: Path, settings: dict[str, Any]) -> NDArray[np.float32]:
    """One row of a batch, sized, normalised and laid out as the model's `image` metadata says."""
    picture = _open(path).convert("L" if settings["channels"] == 1 else "RGB")
    height, fixed_width = settings["height"], settings.get("width")
    width = max(1, round(picture.width * height / picture.height))
    width = min(width, fixed_width or width)
    if width > MAX_COLUMNS:
        raise InputError(f"at height {height} the picture is {width:,} pixels wide; the limit is {MAX_COLUMNS:,}")
    picture = picture.resize((width, height), Image.Resampling.BILINEAR)
    pixels = np.asarray(picture, np.float32).reshape(height, width, -1) / 255
    if fixed_width:
        paper = np.median(pixels, axis=(0, 1))
        pixels = np.concatenate([pixels, np.broadcast_to(paper, (height, fixed_width - width, len(paper)))], axis=1)
    if settings.get("bgr"):
        pixels = pixels[..., ::-1]
    pixels = (pixels - np.array(settings["mean"], np.float32)) / np.array(settings["std"], np.float32)
    return np.einsum(f"bhwc->{settings['axes']}", pixels[None]).astype(np.float32)  # type: ignore[no-any-return]


def _open(path: Path) -> Image.Image:
    """The picture upright, in 8 bits, on white where it is transparent."""
    with decoding("the picture"), Image.open(path, formats=_FORMATS) as file:
        # A phone's JPEG (MPO) has further frames that are only previews or depth maps.
        has_pages = getattr(file, "n_frames", 1) > 1 and file.format != "MPO"
        picture = ImageOps.exif_transpose(file)
        picture.load()
    if has_pages:
        raise InputError("the picture has several pages or frames; save each as a file of its own")
    if picture.mode.startswith(("I", "F")):
        picture = _to_8_bits(picture)
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return picture


def _to_8_bits(picture: Image.Image) -> Image.Image:
    """Pillow's own conversion clips deep pixels instead of scaling them."""
    pixels = np.asarray(picture)
    # Float pictures are saved on either scale.
    white = 65535 if picture.mode != "F" else 255 if pixels.max() > 2 else 1
    if "transparency" in picture.info:
        pixels = np.where(pixels == picture.info["transparency"], white, pixels)
    return Image.fromarray(np.rint(np.clip(pixels / white, 0, 1) * 255).astype(np.uint8))

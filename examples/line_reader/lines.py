"""Random lines of text, and pictures of them."""

from __future__ import annotations

import random
import string
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter, ImageFont

HEIGHT = 32
ALPHABET = " " + string.digits + string.ascii_letters + "!\"#$%&'()*+,-./:;=?@[]_"
FONT_ROOT = Path("/usr/share/fonts")
WORD_LIST = Path("/usr/share/dict/words")

TRAINING_FONTS = [
    "DejaVuS*.ttf", "Liberation*.ttf", "Free[SM]*.ttf", "NotoSans-*.ttf", "NotoSerif-*.ttf",
    "Roboto-[RMB]*.ttf", "Lato-[RMB]e*.ttf", "Inter-[RMB][eo]*.otf", "LinLibertine_R*.otf",
    "LinBiolinum_R*.otf", "C059-*.otf", "URWBookman-*.otf", "URWGothic-*.otf",
]  # fmt: skip
# Families that training never sees.
HELD_OUT_FONTS = [
    "OpenSans-Regular.ttf", "Carlito-Regular.ttf", "Caladea-Regular.ttf", "Cantarell-Regular.otf",
    "FiraCode-Regular.ttf", "P052-Roman.otf",
]  # fmt: skip


@cache
def font_files(pattern: str) -> list[Path]:
    files = sorted(FONT_ROOT.rglob(pattern))
    if not files:
        raise SystemExit(f"no font matches {pattern}: install the packages that train.py lists")
    return files


@cache
def _font(path: Path, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(path, size, layout_engine=ImageFont.Layout.BASIC)


@cache
def _words() -> list[str]:
    words = WORD_LIST.read_text(encoding="utf-8").split()
    return [word for word in words if len(word) < 11 and word.isascii() and word.isalpha()]


def _token(rng: random.Random) -> str:
    kind = rng.random()
    if kind < 0.12:
        groups = (str(rng.randrange(10 ** rng.randint(1, 4))) for _ in range(rng.randint(1, 2)))
        return rng.choice(".,:/-").join(groups)
    if kind < 0.18:
        return "".join(rng.choices(ALPHABET[1:], k=rng.randint(1, 5)))
    word = rng.choice(_words())
    if kind < 0.4:
        word = word[: rng.randint(2, 4)]
    word = rng.choices([word, word.capitalize(), word.upper()], [8, 2, 1])[0]
    return rng.choices(["{}", "{},", "{}.", "({})", '"{}"', "{}'s", "{}?"], [40, 3, 3, 1, 1, 1, 1])[0].format(word)


def random_text(rng: random.Random, length: int) -> str:
    text = _token(rng)
    while len(text) < length:
        text += " " + _token(rng)
    return text[:length].rstrip()


def render(text: str, font_file: Path, rng: random.Random) -> NDArray[np.float32]:
    """Draws dark text on light paper, at a random size and quality, as [HEIGHT, width] in [-1, 1]."""
    size = rng.randint(18, 34)
    font = _font(font_file, size)
    margin = rng.randint(2, 12)
    height = round(size * rng.uniform(1.15, 1.6))
    baseline = height / 2 + size * rng.uniform(0.2, 0.36)
    picture = Image.new("L", (int(font.getlength(text)) + 2 * margin, height), rng.randint(190, 255))
    ImageDraw.Draw(picture).text((margin, baseline), text, rng.randint(0, 70), font, anchor="ls")
    if rng.random() < 0.25:
        picture = picture.filter(ImageFilter.GaussianBlur(rng.uniform(0.2, 0.8)))
    width = round(picture.width * HEIGHT / height * rng.uniform(0.9, 1.15))
    pixels = np.asarray(picture.resize((width, HEIGHT), Image.Resampling.BILINEAR), np.float32) / 127.5 - 1
    noise = np.random.default_rng(rng.getrandbits(32)).standard_normal(pixels.shape, np.float32)
    return np.clip(pixels + noise * rng.choice([0, 0, 0.03, 0.08]), -1, 1).astype(np.float32)

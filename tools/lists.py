"""Options that take several values, such as `--threads 1,2`."""

from __future__ import annotations

from collections.abc import Collection

from brnn_rt import InputError


def parse_names(option: str, text: str, known: Collection[str]) -> list[str]:
    names = _split(text)
    for name in names:
        if name not in known:
            raise InputError(f"{option}: got {name!r}, expected some of {', '.join(known)}")
    return names


def parse_counts(option: str, text: str, least: int, most: int) -> list[int]:
    words = _split(text)
    for word in words:
        if not (word.isdecimal() and len(word) < 20 and least <= int(word) <= most):
            raise InputError(f"{option}: got {word!r}, expected whole numbers from {least} to {most}, with commas")
    return list(dict.fromkeys(map(int, words)))


def _split(text: str) -> list[str]:
    return list(dict.fromkeys(word.strip() for word in text.split(",")))

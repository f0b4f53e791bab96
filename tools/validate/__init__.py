"""Compares a model with a reference. docs/validation.md is the manual."""

from .result import Validation
from .validator import assert_matches, validate

__all__ = ["Validation", "assert_matches", "validate"]

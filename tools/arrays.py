"""Types that the tools share."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
# Inputs or outputs of a model, by name.
Arrays = dict[str, Array]

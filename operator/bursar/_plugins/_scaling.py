"""Putting raw scores on the scale of 0 to 100."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bursar.framework import Mask


def bounds(raw: NDArray[Any], nodes: Mask) -> tuple[Any, Any]:
    """The least and the greatest value among these nodes."""
    values = raw[nodes]
    return (values.min(), values.max()) if values.size else (0, 0)


def floor_divide(numerator: NDArray[Any], denominator: Any) -> NDArray[np.float64]:
    """Go's integer division, for values below 2**53 and not below 0, in a tenth of the time of numpy's `//`."""
    quotient: NDArray[np.float64] = np.floor(numerator / denominator)
    return quotient

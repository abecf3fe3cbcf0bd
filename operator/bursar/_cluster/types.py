"""Names for the shapes of data. Every array has one entry a row of the cluster."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from bursar._kube.objects import Json as Json

Labels = Mapping[str, str]
Mask = NDArray[np.bool_]
Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Counts = NDArray[np.int32]
Rows = slice | NDArray[np.intp]
"""An index into a column: all its rows, or some."""

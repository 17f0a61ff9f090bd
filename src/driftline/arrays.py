"""Type aliases of the arrays that pass between packages."""

import numpy as np
from numpy.typing import NDArray

type FloatArray = NDArray[np.float64]
type CodeArray = NDArray[np.int32]
type IntArray = NDArray[np.int64]
type BoolArray = NDArray[np.bool_]
type ObjectArray = NDArray[np.object_]
type AnyArray = NDArray[np.generic]
type RowIndex = slice | IntArray | BoolArray

# In a `State`, the checkpoint codec validates the dtype and the dimension count of these.
type Vector[T: np.generic] = np.ndarray[tuple[int], np.dtype[T]]
type Matrix[T: np.generic] = np.ndarray[tuple[int, int], np.dtype[T]]

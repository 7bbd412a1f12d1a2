"""Names for the array types that pass between layers."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Ints = NDArray[np.int32]
Longs = NDArray[np.int64]
Mask = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Codes = NDArray[np.uint16]

# A kernel is compiled ahead for its annotations, so there an array with more than one axis says how many it has.
FloatMatrix = Annotated[Floats, 2]
DoubleMatrix = Annotated[Doubles, 2]
IntMatrix = Annotated[Ints, 2]
LongMatrix = Annotated[Longs, 2]
ByteMatrix = Annotated[Bytes, 2]
CodeMatrix = Annotated[Codes, 2]
FloatCube = Annotated[Floats, 3]

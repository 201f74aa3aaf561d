"""The array type of the engine. Shapes and dtypes are stated in docstrings."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]

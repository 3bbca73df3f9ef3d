"""A user's Zarr array, or a group that holds one beside its ids."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from mtl.config import Columns
from mtl.inputs.checks import check_array
from mtl.inputs.npy import choose_arrays
from mtl.inputs.parts import Header, batch_rows
from mtl.inputs.sources import Location, reading
from mtl.storage.foreign import open_arrays

if TYPE_CHECKING:
    import pyarrow as pa

ZARR_DAMAGE = (RuntimeError, KeyError, TypeError)


class ZarrPart:
    def __init__(self, location: Location, columns: Columns) -> None:
        self.name, self.url = location.name, location.url
        with reading(self.name, *ZARR_DAMAGE):
            arrays = open_arrays(self.url, self.name)
        shapes = {key: array.shape for key, array in arrays.items()}
        self.key, self.id_key = ("", None) if "" in arrays else choose_arrays(self.name, shapes, columns)
        array = arrays[self.key]
        check_array(self.name, array.shape, array.dtype)
        rows, width = array.shape
        chunk, batch = max(1, array.chunks[0]), batch_rows(width)
        # Whole chunks, unless they are so tall that a row of them would fill a worker.
        self.step = min(chunk * max(1, batch // chunk), 16 * batch)
        starts = range(0, rows, chunk)
        self.header = Header(self.name, rows, width, array.dtype, starts)

    def batches(self, start: int, stop: int) -> Iterator[np.ndarray]:
        with reading(self.name, *ZARR_DAMAGE):
            array = self._array(self.key)
            for first in range(start - start % self.step, stop, self.step):
                yield array[max(first, start) : min(first + self.step, stop)]

    def ids(self) -> "pa.ChunkedArray | None":
        if self.id_key is None:
            return None
        from mtl.inputs.ids import as_text

        with reading(self.name, *ZARR_DAMAGE):
            return as_text(self._array(self.id_key)[:], f"{self.name}, ids")

    def place(self, row: int) -> str:
        return f"{self.name}, row {row}"

    def check_unchanged(self) -> None:
        """Nothing: a look at every chunk for each block would cost too much. The stage looks once, when it ends."""

    def _array(self, key: str) -> Any:
        return open_arrays(self.url, self.name)[key]

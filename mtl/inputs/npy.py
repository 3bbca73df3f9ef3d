"""NumPy's .npy and .npz, read by range. Nothing is unpickled."""

import tokenize
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING

import numpy as np
from numpy.lib import format as npy_format

from mtl.config import Columns
from mtl.errors import InputError
from mtl.inputs.checks import DENSE_ADVICE, check_array
from mtl.inputs.parts import Header, batch_rows
from mtl.inputs.sources import File, reading

if TYPE_CHECKING:
    import pyarrow as pa


def choose_arrays(name: str, shapes: Mapping[str, tuple[int, ...]], columns: Columns) -> tuple[str, str | None]:
    """Among named arrays, the one with the values, and the one with the ids if there is one."""
    if {"format", "data", "shape"} <= shapes.keys():
        raise InputError(f"{name}: holds a sparse matrix; {DENSE_ADVICE}")
    tables = [key for key, shape in shapes.items() if len(shape) == 2]
    wanted = columns.features or (tables if len(tables) == 1 else ["features"])
    if len(wanted) != 1 or wanted[0] not in shapes:
        found = ", ".join(f"{key} {shape}" for key, shape in shapes.items()) or "nothing"
        raise InputError(f"{name}: holds {found}; name one two-dimensional array in input.columns.features")
    ids = next((key for key in (columns.id, "id", "ids") if key in shapes), None)
    if ids and shapes[ids] != shapes[wanted[0]][:1]:
        raise InputError(f"{name}: {ids} has shape {shapes[ids]}, but {wanted[0]} has shape {shapes[wanted[0]]}")
    return wanted[0], ids


class NpyPart:
    def __init__(self, file: File, columns: Columns) -> None:
        self.file, self.check_unchanged = file, file.check_unchanged
        self.member = self.id_member = None
        if file.format == "npz":
            with file.open() as stream, reading(file.name, RuntimeError), zipfile.ZipFile(stream) as archive:
                members = [member for member in archive.namelist() if member.endswith(".npy")]
                shapes = {member[:-4]: self._read_header(archive.open(member))[0] for member in members}
            self.member, self.id_member = choose_arrays(file.name, shapes, columns)
        with self._open(self.member) as stream:
            shape, self.by_column, dtype = self._read_header(stream)
            self.offset = stream.tell()
        check_array(file.name, shape, dtype)
        self.seekable = file.format == "npy" and not file.compressed
        if self.seekable and file.size != (size := self.offset + shape[0] * shape[1] * dtype.itemsize):
            cause = "is it half-copied?" if file.size < size else "were several arrays saved to one file?"
            raise InputError(f"{file.name}: has {file.size:,} bytes, but shape {shape} needs {size:,}; {cause}")
        starts = range(shape[0] if self.seekable else 1)
        self.header = Header(file.name, shape[0], shape[1], dtype, starts)

    def batches(self, start: int, stop: int) -> Iterator[np.ndarray]:
        rows, width = self.header.rows, self.header.width
        # A compressed stream cannot go back for the next rows of each column.
        step = stop - start if self.by_column and not self.seekable else batch_rows(width)
        with self._open(self.member) as stream:
            for first in range(start, stop, step):
                count = min(step, stop - first)
                if self.by_column:
                    yield np.stack([self._read(stream, at * rows + first, count) for at in range(width)], axis=1)
                else:
                    yield self._read(stream, first * width, count * width).reshape(count, width)

    def ids(self) -> "pa.ChunkedArray | None":
        if self.id_member is None:
            return None
        from mtl.inputs.ids import as_text

        with self._open(self.id_member) as stream:
            if self._read_header(stream)[2].hasobject:
                raise InputError(f"{self.file.name}: the ids are pickled objects; save them as ids.astype(str)")
            stream.seek(0)
            return as_text(npy_format.read_array(stream, allow_pickle=False), f"{self.file.name}, ids")

    def place(self, row: int) -> str:
        return f"{self.file.name}, row {row}"

    @contextmanager
    def _open(self, member: str | None) -> Iterator[IO[bytes]]:
        with self.file.open() as stream:
            if member is None:
                yield stream
            else:
                with zipfile.ZipFile(stream) as archive, archive.open(f"{member}.npy") as inner:
                    yield inner

    def _read_header(self, stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
        with reading(self.file.name, SyntaxError, TypeError, tokenize.TokenError):
            first_version = npy_format.read_magic(stream) == (1, 0)
            return (npy_format.read_array_header_1_0 if first_version else npy_format.read_array_header_2_0)(stream)

    def _read(self, stream: IO[bytes], first: int, count: int) -> np.ndarray:
        dtype = self.header.dtype
        stream.seek(self.offset + first * dtype.itemsize)
        return np.frombuffer(stream.read(count * dtype.itemsize), dtype, count)

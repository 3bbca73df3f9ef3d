"""NumPy's .npy and .npz, read by range, and SciPy's sparse .npz. Nothing is unpickled."""

import tokenize
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING, Any

import numpy as np
from numpy.lib import format as npy_format

from mtl.config import Columns
from mtl.errors import InputError
from mtl.inputs.checks import check_array
from mtl.inputs.files import File, reading
from mtl.inputs.lazy import tabular
from mtl.inputs.parts import ID_ROWS, Header, IdReader, batch_rows
from mtl.inputs.roles import ID_NAME, find_column
from mtl.model import spans

if TYPE_CHECKING:
    import pyarrow as pa


def choose_arrays(name: str, shapes: Mapping[str, tuple[int, ...]], columns: Columns) -> tuple[str, str | None, str]:
    """Among named arrays, the one with the values, any with the ids, and `Header.doubt`."""
    tables = [key for key, shape in shapes.items() if len(shape) == 2]
    wanted = columns.features or (tables if len(tables) == 1 else ["features"])
    if len(wanted) != 1 or wanted[0] not in shapes:
        found = ", ".join(f"{key} {shape}" for key, shape in shapes.items()) or "nothing"
        raise InputError(f"{name}: holds {found}", "name one two-dimensional array in input.columns.features")
    keys, rows = list(shapes), shapes[wanted[0]][:1]
    if (at := find_column(name, keys, columns.id, "id", "ids")) is None:
        alike = (key for key in keys if ID_NAME.search(key) and shapes[key] == rows and not columns.features)
        return wanted[0], (key := next(alike, None)), repr(key) if key else ""
    if shapes[keys[at]] != rows:
        raise InputError(f"{name}: {keys[at]} has shape {shapes[keys[at]]}, but {wanted[0]} has {shapes[wanted[0]]}")
    return wanted[0], keys[at], ""


class NpyPart:
    def __init__(self, file: File, columns: Columns) -> None:
        self.file, self.check_unchanged = file, file.check_unchanged
        self.member = self.id_member = None
        self.sparse, doubt = False, ""
        if file.format == "npz":
            with file.open() as stream, reading(file.name, RuntimeError), zipfile.ZipFile(stream) as archive:
                members = [member for member in archive.namelist() if member.endswith(".npy")]
                shapes = {member[:-4]: self._read_header(archive.open(member))[0] for member in members}
            if {"format", "data", "shape"} <= shapes.keys():
                self.sparse, self.header = True, self._sparse_header()
                return
            self.member, self.id_member, doubt = choose_arrays(file.name, shapes, columns)
        with self._open(self.member) as stream:
            shape, self.by_column, dtype = self._read_header(stream)
            self.offset = stream.tell()
        check_array(file.name, shape, dtype)
        self.seekable = file.format == "npy" and not file.compression
        if self.seekable and file.size != (size := self.offset + shape[0] * shape[1] * dtype.itemsize):
            cause = "is it half-copied?" if file.size < size else "were several arrays saved to one file?"
            raise InputError(f"{file.name}: has {file.size:,} bytes, but shape {shape} needs {size:,}", cause)
        starts = range(shape[0] if self.seekable else 1)
        self.header = Header(file.name, shape[0], shape[1], dtype, starts, doubt=doubt)

    def batches(self, start: int, stop: int) -> Iterator[np.ndarray]:
        rows, width = self.header.rows, self.header.width
        if self.sparse:
            matrix = self._sparse_matrix()
            yield from (matrix[piece].toarray() for piece in spans(stop, batch_rows(width), start))
            return
        # A compressed stream cannot go back for the next rows of each column.
        step = stop - start if self.by_column and not self.seekable else batch_rows(width)
        with self._open(self.member) as stream:
            for first in range(start, stop, step):
                count = min(step, stop - first)
                if self.by_column:
                    yield np.stack([self._read(stream, at * rows + first, count) for at in range(width)], axis=1)
                else:
                    yield self._read(stream, first * width, count * width).reshape(count, width)

    def ids(self) -> list[IdReader]:
        return [] if self.id_member is None else [self._ids]

    def _ids(self) -> "Iterator[pa.ChunkedArray]":
        with self._open(self.id_member) as stream:
            if (dtype := self._read_header(stream)[2]).hasobject:
                raise InputError(f"{self.file.name}: the ids are pickled objects", "save them as ids.astype(str)")
            for rows in spans(self.header.rows, min(ID_ROWS, batch_rows(dtype.itemsize // 8))):
                count = rows.stop - rows.start
                ids = np.frombuffer(stream.read(count * dtype.itemsize), dtype, count)
                yield tabular.as_text(ids, f"{self.file.name}, ids")

    def place(self, row: int) -> str:
        return f"{self.file.name}, row {row}"

    def _sparse_header(self) -> Header:
        with self._open("shape") as stream:
            shape = tuple(map(int, npy_format.read_array(stream, allow_pickle=False).ravel()))
        with self._open("data") as stream:
            dtype = self._read_header(stream)[2]
        check_array(self.file.name, shape, dtype)
        return Header(self.file.name, shape[0], shape[1], dtype, [0])

    def _sparse_matrix(self) -> Any:
        from scipy.sparse import load_npz

        with self.file.open() as stream, reading(self.file.name, KeyError, TypeError):
            matrix = load_npz(stream)
            if hasattr(matrix, "check_format"):  # SciPy's kernels trust the indices
                matrix.check_format(full_check=True)
            return matrix.tocsr()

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

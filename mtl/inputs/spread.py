"""A column of text that no process holds whole. Tasks read its shares, and the client gets only numbers by row."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Container, Iterable, Sequence
from functools import partial
from itertools import accumulate, chain, pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mtl.inputs.texts import TEXT, texts_between, to_texts
from mtl.model import Array, Column, Texts
from mtl.runtime.workspace import Workspace
from mtl.storage.exchange import Exchange, Piece, Split, bounds_of, by_range, gather
from mtl.storage.workspace import PUT_CHUNK_BYTES

Result = TypeVar("Result")
OfColumn = Callable[[pa.ChunkedArray], Any]
ROW_BYTES = 16  # beside its text


class Share(NamedTuple):
    """Consecutive rows, for one task."""

    rows: int
    text_bytes: int
    loads: tuple[Callable[[], pa.ChunkedArray], ...]

    @classmethod
    def kept(cls, exchange: Exchange, column: pa.ChunkedArray) -> "Share":
        piece = exchange.keep(pa.table({"item": column}))
        return cls(len(column), int(_lengths(column).sum()), (partial(_text_in, piece),))

    def read(self) -> pa.ChunkedArray:
        _release(self.text_bytes)
        return pa.chunked_array([chunk for load in self.loads for chunk in load().chunks], TEXT)

    def numbered(self, start: int, dtype: type) -> pa.Table:
        return pa.table({"item": self.read(), "row": np.arange(start, start + self.rows, dtype=dtype)})


class Spread:
    def __init__(self, work: Workspace, exchange: Exchange, shares: Iterable[Share]) -> None:
        """Small shares are joined, so that a small column is one task."""
        self.work, self.exchange, self.shares = work, exchange, [Share(0, 0, ())]
        for share in shares:
            last = self.shares[-1]
            both = Share(last.rows + share.rows, last.text_bytes + share.text_bytes, last.loads + share.loads)
            fits = not last.rows or both.text_bytes + ROW_BYTES * both.rows <= exchange.piece_bytes
            self.shares[-1:] = [both] if fits else [last, share]
        self.starts = [0, *accumulate(share.rows for share in self.shares)]
        self.text_starts = [0, *accumulate(share.text_bytes for share in self.shares)]
        self.row_type = np.int32 if len(self) < 2**31 else np.int64

    @classmethod
    def of(cls, work: Workspace, texts: Texts, exchange: Exchange | None = None) -> "Spread":
        def offset(row: int) -> int:
            return int(texts.offsets[row : row + 1][0])

        exchange, count = exchange or Exchange(work, resumes=True), len(texts)
        goals = range(0, len(texts.data) + ROW_BYTES * count, exchange.piece_bytes)
        cuts = [bisect_left(range(count), goal, key=lambda row: offset(row) + ROW_BYTES * row) for goal in goals[1:]]
        ends = pairwise([0, *cuts, count])
        shares = (Share(b - a, offset(b) - offset(a), (partial(texts_between, texts, a, b),)) for a, b in ends)
        return cls(work, exchange, shares)

    def __len__(self) -> int:
        return self.starts[-1]

    def __getitem__(self, row: int) -> str:
        """For a message."""
        at = bisect_right(self.starts, row) - 1
        return self.work.runner.call(partial(_cell, self.shares[at], row - self.starts[at]))

    def __add__(self, other: "Spread") -> "Spread":
        return self._with(self.shares + other.shares)

    def map(self, task: Callable[[pa.ChunkedArray], Result]) -> list[Result]:
        return self.work.map(lambda share: task(share.read()), self.shares)

    def map_numbered(self, task: Callable[[pa.Table], Result]) -> list[Result]:
        """For each share as a table of `item` and `row`."""
        return self.work.map(lambda load: task(load()), self._numbered())

    def vector(self, task: OfColumn) -> Array:
        return np.concatenate(self.map(lambda column: np.asarray(task(column))))

    def first(self, test: OfColumn) -> int | None:
        """The first row for which a test is true."""
        found = self.map(lambda column: pc.index(test(column), True).as_py())
        return next((start + row for start, row in zip(self.starts, found, strict=False) if row >= 0), None)

    def changed(self, change: OfColumn) -> "Spread":
        keep = partial(Share.kept, self.exchange)
        return self._with(self.map(lambda column: keep(change(column))))

    def firsts(self, ordered: bool = False) -> tuple[Array, Array]:
        """For each row, the first with the same text. If `ordered`, also those first rows in the order of their texts.

        Equal texts meet in a range. Each share sends a text only once, so that a common one does not fill its range.
        """
        firsts: Array = np.arange(len(self), dtype=self.row_type)
        loads = self._numbered()

        def note(found: list[tuple[Array, Array, Any]]) -> list[Any]:
            for later, first, _ in found:
                firsts[later] = first
            return [rest for *_, rest in found]

        if len(loads) > 1:
            split = partial(self.exchange.split, key="item", bounds=bounds_of(self.samples(), "item"))
            ranges = by_range(note(self.work.map(partial(_distinct, split), loads)))
            loads = [partial(gather, pieces) for pieces in ranges.values()]
        order = np.concatenate(note(self.work.map(partial(_distinct, partial(_order, ordered)), loads)))
        return firsts[firsts], order

    def samples(self) -> list[pa.Table]:
        return self.map_numbered(self.exchange.sample)

    def find(self, wanted: "Spread") -> Array:
        """The first row of each wanted text, or -1."""
        rows = (self + wanted).firsts()[0][len(self) :]
        return np.where(rows < len(self), rows, -1).astype(np.int32, copy=False)

    def encode(self) -> tuple[Array, Array]:
        """A number for each text as it first appears (-1 for ""), and the first row of each number."""
        firsts, filled = self.firsts()[0], self.vector(lambda column: pc.not_equal(column, ""))
        is_new = filled & (firsts == np.arange(len(self), dtype=self.row_type))
        return np.where(filled, is_new.cumsum(dtype=np.int32)[firsts] - 1, -1), np.flatnonzero(is_new)

    def take(self, rows: Array) -> "Spread":
        """Rows that do not repeat, with "" for -1."""
        if len(rows) == len(self) and np.array_equal(rows, np.arange(len(rows), dtype=np.int32)):
            return self
        exchange, ends = self.exchange, _offsets(np.append(self.vector(_lengths), np.int32(0))[rows] + ROW_BYTES)
        cuts = ends[1:].searchsorted(np.arange(exchange.piece_bytes, ends[-1], exchange.piece_bytes)).tolist()
        del ends
        to = places_of(rows, len(self))
        routes = [exchange.keep(pa.table({"to": to[a:b]})) for a, b in pairwise(self.starts)]
        ranges = by_range(self.work.map(partial(_send, exchange, cuts), zip(self.shares, routes, strict=True)))
        arrivals = [(ranges.get(at, []), *span) for at, span in enumerate(pairwise([0, *cuts, len(rows)]))]
        return self._with(self.work.map(partial(_arrive, exchange), arrivals))

    def stored(self, name: str) -> Texts:
        """In chunks that do not show where the shares ended."""
        size = self.text_starts[-1]
        block = max(1, min(size, PUT_CHUNK_BYTES))
        cuts = sorted({min(size, -(-start // block) * block) for start in self.text_starts})
        task, runs = partial(_bytes, self.shares, self.text_starts, cuts, {}), (slice(*ends) for ends in pairwise(cuts))
        [data] = self.work.fill(task, size, block, runs, **{f"{name}-data": Column(np.uint8)})
        return Texts(data, self.work.put(f"{name}-offsets", _offsets(self.vector(_lengths))))

    def _numbered(self) -> list[Callable[[], pa.Table]]:
        pairs = zip(self.shares, self.starts, strict=False)
        return [partial(share.numbered, start, self.row_type) for share, start in pairs]

    def _with(self, shares: Iterable[Share]) -> "Spread":
        return Spread(self.work, self.exchange, shares)


def shares_of(exchange: Exchange, batches: Iterable[Sequence[pa.ChunkedArray]]) -> list[list[Share]]:
    """Batches of the same columns, kept about a piece at a time: a share of each column for each piece."""
    found, held, size = [], [], 0
    for batch in chain(batches, [()]):
        held += [batch] if batch else []
        size += sum(column.nbytes for column in batch)
        if held and (not batch or size > exchange.piece_bytes):
            columns = ([chunk for column in some for chunk in column.chunks] for some in zip(*held, strict=True))
            found.append([Share.kept(exchange, pa.chunked_array(chunks, TEXT)) for chunks in columns])
            held, size = [], 0
    return found


def places_of(rows: Array, count: int) -> Array:
    """For each row below `count`, where it is in `rows`, or -1."""
    places = np.full(count + 1, -1, np.int32)
    places[rows] = np.arange(len(rows), dtype=np.int32)
    return places[:count]


def _release(size: int) -> None:
    """Arrow keeps what earlier steps freed, which would add up to more than a small worker has."""
    if size > PUT_CHUNK_BYTES:
        pa.default_memory_pool().release_unused()


def _offsets(lengths: Array) -> Array:
    offsets = np.append(np.int64(0), lengths)
    return offsets.cumsum(out=offsets)


def _text_in(piece: Piece) -> pa.ChunkedArray:
    return gather([piece])["item"]


def _cell(share: Share, row: int) -> str:
    return share.read()[row].as_py()


def _lengths(column: pa.ChunkedArray) -> Array:
    return pc.binary_length(column).to_numpy().astype(np.int32)


def _distinct(then: Callable[[pa.Table], Result], load: Callable[[], pa.Table]) -> tuple[Array, Array, Result]:
    """The rows that repeat an earlier one, those earlier rows, and what becomes of the table without the repeats."""
    table = load().combine_chunks()
    _release(table.nbytes)
    codes, rows = pc.dictionary_encode(table["item"].combine_chunks()).indices.to_numpy(), table["row"].to_numpy()
    is_new = np.diff(np.maximum.accumulate(codes), prepend=-1) > 0
    return rows[~is_new], rows[is_new][codes[~is_new]], then(table if is_new.all() else table.filter(is_new))


def _order(wanted: bool, table: pa.Table) -> Array:
    rows = table["row"].to_numpy()
    return rows[pc.sort_indices(table["item"]).to_numpy()] if wanted else rows[:0].copy()


def _send(exchange: Exchange, cuts: list[int], routed: tuple[Share, Piece]) -> Split:
    table = gather([routed[1]]).append_column("item", routed[0].read())
    return exchange.split(table.filter(table["to"].to_numpy() >= 0), "to", pa.array(cuts, pa.int32()))


def _arrive(exchange: Exchange, arrival: tuple[list[Piece], int, int]) -> Share:
    pieces, start, stop = arrival
    column, places = pa.chunked_array([[""]], TEXT), np.zeros(stop - start, np.int32)
    if pieces:
        table = gather(pieces)
        column = pa.chunked_array(column.chunks + table["item"].chunks)
        places[table["to"].to_numpy() - start] = np.arange(1, len(column))
    return Share.kept(exchange, column.take(places))


def _bytes(
    shares: Sequence[Share], starts: list[int], cuts: Container[int], waiting: dict[int, Array], rows: slice
) -> tuple[Array]:
    """A block of the text. The rest of its last share waits for the next block, unless a run of blocks ends here."""
    held, size = waiting.pop(rows.start, np.empty(0, np.uint8)), rows.stop - rows.start
    while len(held) < size:
        at = bisect_right(starts, start := rows.start + len(held)) - 1
        held = np.append(held, to_texts(shares[at].read()).data[start - starts[at] :])
    if rows.stop not in cuts:
        waiting[rows.stop] = held[size:]
    return (held[:size],)

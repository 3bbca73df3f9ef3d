"""Lays pins out as `Boards`, in three passes of tasks with two shuffles between them.

1. Pins are read and partitioned by the hash of their user.
2. Each partition of users is arranged as boards, whose entries and votes are partitioned by item.
3. Each partition of items lists its items' boards, and sums their votes.

The partitions follow the workers' memory. They are joined in order, so the tables do not.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from mtl.kernels.ranges import by_number, starts_of
from mtl.model import Array, Table, spans
from mtl.pins.boards import FACTS, START, STOP, Boards
from mtl.pins.reader import PinReader
from mtl.pins.records import PIN, as_matrix, as_records, taken
from mtl.pins.user_boards import arrange
from mtl.pins.votes import VOTE, sum_votes
from mtl.runtime.pieces import Joined, Regrouped, stored
from mtl.runtime.workspace import Keep, Workspace

TASK_BYTES_PER_PIN = 260
SHUFFLED_BYTES_PER_PIN = 130
FEWEST_PINS, MOST_PINS = 2**17, 2**21  # in a task
SAMPLED_ITEMS = 64  # from each task, which set the bounds of the partitions of items
ENTRY = np.dtype([("item", np.int32), ("board", np.int32), ("weight", np.float32)])
Partitioned = tuple[Table, Array]  # rows sorted by partition, and where each partition starts


class Layout(NamedTuple):
    boards: Boards
    sums: Table  # items x SUMS, of all votes
    named_sums: Table  # likewise, without the votes of guests


class _PinsByUser(NamedTuple):
    pins: Partitioned
    sampled_items: Array


class _UserPartition(NamedTuple):
    facts: Table
    members: Table
    weights: Table
    entries: Partitioned  # their boards are numbered within this partition
    votes: Partitioned


class _ItemPartition(NamedTuple):
    ends: Table  # of each item's boards, within this partition
    boards: Table
    own_weights: Table
    sums: Table
    named_sums: Table


def lay_out(work: Workspace, reader: PinReader) -> Layout:
    """Lay out the pins that the reader gives. The sums stay in the workspace's scratch space."""
    count = len(reader.pins.item)
    even_share = max(FEWEST_PINS, -(-count // work.runner.slots))
    task_pins = min(work.runner.budget.task_bytes // TASK_BYTES_PER_PIN, MOST_PINS, even_share)
    pin_ranges = list(spans(count, task_pins))
    keep = work.keeper(SHUFFLED_BYTES_PER_PIN * count)

    sent = work.map(partial(_partition_by_user, reader, len(pin_ranges), keep), pin_ranges)
    pins = Regrouped.of(keep, [one.pins for one in sent])
    sampled_items = np.sort(np.concatenate([one.sampled_items for one in sent]))
    item_bounds = np.unique(np.r_[0, sampled_items[SAMPLED_ITEMS::SAMPLED_ITEMS], len(reader.positions)])

    users = work.map(partial(_lay_out_users, reader, pins, item_bounds, keep), range(len(pins)))
    entries = Regrouped.of(keep, [one.entries for one in users])
    votes = Regrouped.of(keep, [one.votes for one in users])
    first_boards = starts_of(np.array([len(one.facts) for one in users]))

    has_guests = reader.pins.guests > 0
    task = partial(_lay_out_items, entries, votes, first_boards, item_bounds, has_guests, keep)
    items = work.map(task, range(len(entries)))
    return Layout(
        boards=_store_boards(work, users, items),
        sums=Joined.of([one.sums for one in items]),
        named_sums=Joined.of([one.named_sums for one in items]),
    )


def _partition_by_user(reader: PinReader, partitions: int, keep: Keep, rows: slice) -> _PinsByUser:
    pins = reader.read(rows)
    # The hash's first bits choose the partition, so that partitions follow each other in order of hashes.
    first_bits = (pins["user_hash"] >> np.uint64(32)).view(np.int64)
    order, starts = by_number(first_bits * partitions >> 32, partitions)
    sampled = np.arange(SAMPLED_ITEMS if len(pins) else 0) * len(pins) // SAMPLED_ITEMS
    return _PinsByUser((keep(as_matrix(taken(pins, order))), starts), pins["item"][sampled])


def _lay_out_users(
    reader: PinReader, pins: Regrouped, item_bounds: Array, keep: Keep, partition: int
) -> _UserPartition:
    boards = arrange(as_records(pins[partition][:], PIN), reader.first_guest, with_histories=reader.kinds is None)
    by_item = boards.members.T.tocsr()
    entries = np.empty(by_item.nnz, ENTRY)
    entries["item"] = boards.items.repeat(np.diff(by_item.indptr))
    entries["board"] = by_item.indices
    entries["weight"] = by_item.data
    return _UserPartition(
        facts=keep(boards.facts),
        members=keep(boards.items[boards.members.indices]),
        weights=keep(boards.members.data),
        entries=(keep(as_matrix(entries)), np.searchsorted(entries["item"], item_bounds)),
        votes=(keep(as_matrix(boards.votes)), np.searchsorted(boards.votes["item"], item_bounds)),
    )


def _lay_out_items(
    all_entries: Regrouped,
    all_votes: Regrouped,
    first_boards: Array,
    item_bounds: Array,
    has_guests: bool,
    keep: Keep,
    partition: int,
) -> _ItemPartition:
    first_item = int(item_bounds[partition])
    count = int(item_bounds[partition + 1]) - first_item

    received = all_entries[partition]
    entries = as_records(received[:], ENTRY)
    entries["board"] += first_boards[:-1].astype(np.int32).repeat(np.diff(received.starts))
    order, starts = by_number(entries["item"] - np.int32(first_item), count)
    entries = taken(entries, order)

    votes = as_records(all_votes[partition][:], VOTE)
    sums = keep(sum_votes(votes, first_item, count, True))
    return _ItemPartition(
        ends=keep(starts[1:]),
        boards=keep(entries["board"]),
        own_weights=keep(entries["weight"]),
        sums=sums,
        named_sums=keep(sum_votes(votes, first_item, count, False)) if has_guests else sums,
    )


def _store_boards(work: Workspace, users: list[_UserPartition], items: list[_ItemPartition]) -> Boards:
    """Join the partitions. Offsets that count within a partition are shifted by the length of those before it."""
    entries_before = starts_of(np.array([len(one.boards) for one in items]))
    all_starts = Joined.of([np.zeros(1, np.int64), *(one.ends for one in items)], [0, *entries_before])
    members_before = starts_of(np.array([len(one.members) for one in users]))
    fact_shifts = np.zeros((len(members_before), FACTS), np.int64)
    fact_shifts[:, START] = members_before
    fact_shifts[:, STOP] = members_before

    [starts] = stored(work, starts=all_starts)
    [facts] = stored(work, facts=Joined.of([one.facts for one in users], list(fact_shifts)))
    boards, own_weights, members, weights = stored(
        work,
        boards=Joined.of([one.boards for one in items]),
        own_weights=Joined.of([one.own_weights for one in items]),
        members=Joined.of([one.members for one in users]),
        weights=Joined.of([one.weights for one in users]),
    )
    return Boards(starts=starts, boards=boards, own_weights=own_weights, facts=facts, members=members, weights=weights)

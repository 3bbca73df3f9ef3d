"""Continues a short list with what the lists of its own entries hold."""

import numpy as np

from mtl.kernels.jit import kernel
from mtl.kernels.renumber import renumber
from mtl.kernels.select import new_scratch, sort_smallest
from mtl.model import Array
from mtl.rules.filters import Rules
from mtl.rules.merging import Listed, empty
from mtl.rules.stored import ENTRY_BYTES, StoredLists
from mtl.runtime.memory import require

HALVING_PLACE = 4  # an entry at this place, from 0, counts half as much as the first


def borrowed(stored: StoredLists, rules: Rules, rows: Array, depth: int) -> Listed:
    """Return rows x `depth` lists: the allowed entries of each stored list, and then what their lists hold most."""
    leads, lead_scores = stored.first(rules, rows, depth)
    count = len(stored.order.rows)
    lenders, local_leads = renumber(leads.ravel(), count)
    require(ENTRY_BYTES * (2 * leads.size + len(lenders) * stored.lists.neighbors.shape[1]))
    lent, lent_scores = stored.first(rules, lenders, depth)
    lent[lent_scores <= 0] = -1  # such an entry only fills its list

    # The lenders come first, so that `numbers` also says which items a list already holds.
    items, numbers = renumber(np.concatenate([lenders, lent.ravel()]), count)
    local_lent = numbers[len(lenders) :].reshape(lent.shape)
    spare = 1 if rules.groups is None and rules.blocked is None else depth  # for the item itself, or what those hide
    neighbors, scores = empty(len(rows), depth + spare)
    neighbors[:, :depth] = leads
    scores[:, :depth] = lead_scores
    _append_votes(local_leads.reshape(leads.shape), numbers[: len(lenders)], local_lent, items, neighbors, scores)
    return rules.first(rows, (neighbors, scores), depth)


@kernel
def _append_votes(leads: Array, lenders: Array, lent: Array, items: Array, neighbors: Array, scores: Array) -> None:
    """Fill the rest of each row of `neighbors` and `scores`, by descending votes.

    `leads` (lists x depth) index `lenders` and the rows of `lent` (lenders x depth), and those two index `items`.
    A vote depends on the two places alone, since the scores of different lists need not be comparable.
    """
    depth = leads.shape[1]
    weights = HALVING_PLACE / (HALVING_PLACE + np.arange(depth))
    votes = np.zeros(len(items))
    met = np.empty(depth * depth + 1, np.int32)
    keys = np.empty(len(met))
    ties = np.empty(len(met), np.int64)
    scratch = new_scratch(len(met))
    for row in range(len(leads)):
        length = 0
        while length < depth and leads[row, length] >= 0:
            votes[lenders[leads[row, length]]] = np.inf  # never met for the first time
            length += 1

        met_count = 0
        for place in range(length):
            for further in range(depth):
                item = lent[leads[row, place], further]
                if item >= 0:
                    met[met_count] = item
                    met_count += votes[item] == 0
                    votes[item] += weights[place] * weights[further]

        for number in range(met_count):
            keys[number] = -votes[met[number]]
            ties[number] = number  # the first met wins, whatever the order of the input's rows
            votes[met[number]] = 0
        for place in range(length):
            votes[lenders[leads[row, place]]] = 0

        added = min(met_count, neighbors.shape[1] - length)
        sort_smallest(keys, ties, met_count, added, scratch)
        for number in range(added):
            neighbors[row, length + number] = items[met[ties[number]]]
            scores[row, length + number] = scores[row, length - 1] * length / (length + number + 1)

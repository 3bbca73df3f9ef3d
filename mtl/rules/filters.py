"""The rules that hide a pair: `eligible`, `scope`, `blocked` and `group`. Items are input rows."""

from dataclasses import dataclass, replace

import numpy as np

from mtl.model import Array, Catalogue, Table
from mtl.rules.merging import Listed, is_first, packed
from mtl.storage.views import picked

NEW, ANY_SCOPE = -1, -2  # in place of a row and of a scope's number, for an item outside the collection
# The fields of a catalogue that say what may be shown. They change without the lists.
RULE_FIELDS = ("eligible", "eligible_blank", "scopes", "scope_names", "groups", "blocked", "featured", "withdrawn")


def unpacked(keys: Array) -> tuple[Array, Array]:
    """Split keys of the form (item << 32) | neighbor into their items and neighbours."""
    return keys >> 32, keys & 0xFFFFFFFF


def pair_spans(keys: Table | None, rows: Array) -> Array:
    """Find where each row's pairs start and end among ascending keys. The result is rows x 2."""
    bounds = np.add(rows[:, None], [0, 1], dtype=np.int64) << 32
    return np.zeros_like(bounds) if keys is None else np.searchsorted(keys[:], bounds)


@dataclass(frozen=True)
class Rules:
    """These fields of the catalogue alone, so that a new title changes no stage."""

    eligible: Table | None
    scopes: Table | None
    groups: Table | None
    blocked: Table | None

    @classmethod
    def of(cls, catalogue: Catalogue) -> "Rules":
        rules = cls(catalogue.eligible, catalogue.scopes, catalogue.groups, catalogue.blocked)
        return rules if catalogue.withdrawn is None else rules.among(~catalogue.withdrawn[:])

    def __bool__(self) -> bool:
        return any(table is not None for table in vars(self).values())

    def among(self, allowed: Array) -> "Rules":
        """These rules, with only the items that `allowed` (bool, by input row) marks left eligible."""
        return replace(self, eligible=allowed if self.eligible is None else allowed & self.eligible[:])

    def scopes_of(self, rows: Array) -> Array:
        return np.full(len(rows), -1) if self.scopes is None else picked(self.scopes, rows)

    def broken(self, rows: Array, others: Array, scope: int = ANY_SCOPE) -> dict[str, Array]:
        """For each rule, which of `others[i]` it hides under `rows[i]`. `scope` is that of new items."""
        own, broken = rows[:, None], {}
        if self.eligible is not None:
            broken["eligible"] = ~picked(self.eligible, others)
        if self.scopes is not None:
            wanted = np.where(own == NEW, scope, picked(self.scopes, own))
            broken["scope"] = (picked(self.scopes, others) != wanted) & (wanted != ANY_SCOPE)
        if self.blocked is not None:
            blocked, pairs = self.blocked[:], own.astype(np.int64) << 32 | others
            broken["blocked"] = blocked.take(np.searchsorted(blocked, pairs), mode="clip") == pairs
        if self.groups is not None:
            group = picked(self.groups, own)
            broken["group"] = (picked(self.groups, others) == group) & (group >= 0) & (own != NEW)
        return broken

    def allows(self, rows: Array, others: Array, scope: int = ANY_SCOPE) -> Array:
        allowed = (others >= 0) & (others != rows[:, None])
        for hidden in self.broken(rows, others, scope).values():
            allowed &= ~hidden
        return allowed

    def barred_by_any(self, rows: Array, others: Array) -> Array:
        """Which of `others` are blocked for one of `rows`, or in the group of one."""
        barred = np.zeros(len(others), bool)
        if self.blocked is not None:
            blocked = self.blocked[:]
            barred |= np.isin(others, np.concatenate([blocked[a:b] for a, b in self.blocked_spans(rows)]) & 0xFFFFFFFF)
        if self.groups is not None:
            groups = picked(self.groups, others)
            barred |= np.isin(groups, picked(self.groups, rows)) & (groups >= 0)
        return barred

    def blocked_spans(self, rows: Array) -> Array:
        """Where each row's pairs start and end in `blocked`."""
        return pair_spans(self.blocked, rows)

    def first(self, rows: Array, lists: Listed, top: int, scope: int = ANY_SCOPE) -> Listed:
        """The first `top` entries of each row's list that are allowed and the first of their group."""
        keep = self.allows(rows, lists[0], scope)
        return packed(*lists, self.one_of_a_group(lists[0], keep), top)

    def one_of_a_group(self, items: Array, keep: Array) -> Array:
        if self.groups is None:
            return keep
        groups = np.where(keep, picked(self.groups, items), -1)
        return keep & ((groups < 0) | is_first(groups))

"""Why one item is, or is not, listed under another."""

from dataclasses import dataclass

WORTH_SAYING = 20  # a place by content, beside what pins say


@dataclass(frozen=True)
class Likeness:
    """Of two items, under one descriptor as it was given."""

    metric: str
    distance: float | None  # under cosine, 1 - the similarity; in ranked lists, the place. None if it is not known


@dataclass(frozen=True)
class Explanation:
    """Counts of people are None below `min_users`, 0 included, and where pins name no users."""

    item: str
    other: str
    item_title: str
    other_title: str
    rank: int | None  # in the list as it is shown, from 1
    score: float | None
    longest: int  # the most that a list can hold
    featured: bool  # whether `input.featured` has the pair, which another rule may still hide
    hidden_by: list[str]  # of "eligible", "scope", "blocked" and "group"
    shown_instead: str | None  # the id of the item that stands for its group
    content_rank: int | None  # among the item's nearest by content, before re-ranking and rules
    projected: bool  # whether those were searched in a learned projection
    likeness: list[Likeness]
    people: int | None  # who put both on one board
    people_with_both: int | None  # on any of their boards
    boards: int | None  # that hold both, where pins name no users
    min_users: int | None  # None where pins name no users
    pins_used: bool  # whether pins ranked the lists

    def __str__(self) -> str:
        return "\n".join(f"{part}: {words}" for part, words in self.parts().items())

    def parts(self) -> dict[str, str]:
        """The explanation in words, under headings."""
        place = f"rank {self.rank}, score {self.score:.3g}" if self.rank else f"no, not in the first {self.longest}"
        parts = {"listed": f"no, {'; '.join(map(self._rule, self.hidden_by))}" if self.hidden_by else place}
        if self.featured:
            parts["listed"] += ", because it is featured" if self.rank else ", although it is featured"
        near = f"the {_ordinal(self.content_rank)}closest" if self.content_rank else ""
        measures = [
            f"cosine similarity {1 - one.distance:.2f}" if one.metric == "cosine" else f"distance {one.distance:.3g}"
            for one in self.likeness
            if one.distance is not None and one.metric != "lists"
        ]
        near = (near or f"not among the {self.longest} closest") + " by learned likeness" * self.projected
        parts["content"] = "; ".join([*measures, near])
        if self.min_users is not None or self.boards is not None:
            few = "no one" if self.min_users == 1 else f"fewer than {self.min_users} people"
            none = f"{few} pinned both" if self.min_users else "no board holds both"
            both = self.people and self.people_with_both != self.people
            parts["pins"] = (self._pinned() or none) + f", and {self.people_with_both or 0:,} pinned both" * bool(both)
            parts["pins"] += "" if self.pins_used else " (pins did not rank these lists)"
        return parts

    @property
    def reason(self) -> str:
        """A few words on what speaks for the pair."""
        if self.featured:
            return "featured"
        pinned, near = self._pinned() * self.pins_used, ""
        if self.content_rank and (self.content_rank <= WORTH_SAYING or not pinned):
            near = f"{_ordinal(self.content_rank)}closest by {'learned likeness' if self.projected else 'content'}"
        found = "; ".join(filter(None, [pinned, near]))
        return found or ("goes with related items" if self.pins_used else "close to its neighbours")

    def _pinned(self) -> str:
        if self.people:
            return f"{_people(self.people)} put them together"
        if self.people_with_both:
            return f"{_people(self.people_with_both)} pinned both"
        return f"together on {self.boards:,} board{'s' * (self.boards > 1)}" if self.boards else ""

    def _rule(self, rule: str) -> str:
        shared = f"{self.shown_instead!r} stands for its group" if self.shown_instead else "it is in the item's group"
        words = {"eligible": "it is not eligible", "scope": "it is in another scope", "blocked": "the pair is blocked"}
        return words.get(rule, shared)


def _people(count: int) -> str:
    return "1 person" if count == 1 else f"{count:,} people"


def _ordinal(place: int) -> str:
    """With a space after it. The first needs no word."""
    suffix = "th" if place % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(place % 10, "th")
    return "" if place == 1 else f"{place}{suffix} "

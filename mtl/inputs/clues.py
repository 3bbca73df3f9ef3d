"""What some rows of a table show of how all are written, such as which number of a date is the day."""

from collections.abc import Iterable


class Clues:
    """A task reads its rows by their own clues. If it missed one that other rows show, it must read them again."""

    def __init__(self, known: Iterable[str] = ()) -> None:
        self.known = frozenset(known)
        self.shown: set[str] = set()
        self.missed: set[str] = set()

    def holds(self, fact: str, is_shown: bool, matters: bool = True) -> bool:
        if is_shown:
            self.shown.add(fact)
        elif matters and fact not in self.known:
            self.missed.add(fact)
        return is_shown or fact in self.known

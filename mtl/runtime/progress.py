"""What a running job tells whoever is watching it."""


class Progress:
    """Hears of stages and their blocks, and shows nothing."""

    def start(self, stage: str) -> None:
        """A stage begins."""

    def advance(self, done: int, total: int) -> None:
        """So many tasks of the stage's present step are finished."""

    def finish(self) -> None:
        """The stage is over."""

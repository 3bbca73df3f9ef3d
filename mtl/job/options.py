"""How one run is asked to go, beside its settings."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from mtl.runtime.progress import Progress

if TYPE_CHECKING:
    from distributed import Client


@dataclass(frozen=True)
class Options:
    """The keywords of `mtl.run`."""

    client: "Client | None"
    refresh: bool
    erase: bool
    allow_shrink: bool
    allow_change: bool
    progress: Progress | None

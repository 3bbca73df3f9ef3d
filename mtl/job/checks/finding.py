"""What the check reports."""

from dataclasses import dataclass
from typing import Final, Literal

ALLOW_SHRINK: Final = "--allow-shrink"
ALLOW_CHANGE: Final = "--allow-change"
Flag = Literal["--allow-shrink", "--allow-change"]


@dataclass(frozen=True)
class Finding:
    """One sign of an accident upstream."""

    input: str  # a key of [input], such as "features"
    message: str  # names the file, the cause and, where there are any, some ids that show it
    flag: Flag  # the one that overrides it
    doubts_rules: bool = False  # whether it is about `eligible`, `scope`, `group`, `blocked` or the set of ids

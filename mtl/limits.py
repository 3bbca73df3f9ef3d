"""Sizes past which input is refused. Each is far above real use."""

MAX_ITEMS = 2**31 - 1
MAX_DIMENSIONS = 1_000_000
MAX_LIST_SIZE = 20_000
MAX_K = 1_000
MAX_THRESHOLDS = 10_000

"""Sizes past which input is refused. Each is far above real use."""

MAX_ITEMS = 2**31 - 1
MAX_DIMENSIONS = 1_000_000
MAX_LIST_SIZE = 20_000
MAX_K = 1_000
MAX_THRESHOLDS = 10_000

MAX_MAGNITUDE = 1e15  # of a feature or distance: MAX_DIMENSIONS squared differences of this size still fit in float32
MAX_LINE_LENGTH = 2**25  # characters
MAX_TITLE_LINES = 50  # above a table's header
MAX_ID_BYTES = 4096
MAX_INVALID_ROWS = 100_000
MIN_MATCHED_SHARE = 0.05  # of a file's rows that must name a known item

"""Sizes past which input is refused. Each is far above real use."""

from mtl import config

MAX_ITEMS = 2**31 - 1
MAX_DIMENSIONS = config.MAX_DIMENSIONS

MAX_MAGNITUDE = 1e15  # of a feature or distance: MAX_DIMENSIONS squared differences of this size still fit in float32
MAX_LINE_LENGTH = 2**25  # characters
MAX_TITLE_LINES = 50  # above a table's header
MAX_ID_BYTES = 4096
MIN_MATCHED_SHARE = 0.05  # of a file's rows that must name a known item
MAX_UNLISTED_SHARE = 0.05  # of the items, that a file of rules may lack: feeds lag, but by little

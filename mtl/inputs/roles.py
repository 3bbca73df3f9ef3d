"""What a column of a table can be."""

ITEM_COLUMNS = ("id", "label", "image", "eligible", "group", "title", "scope")
PIN_COLUMNS = ("item", "board", "user", "time", "weight")

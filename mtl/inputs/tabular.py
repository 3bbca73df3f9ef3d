"""All that the modules without Arrow ask of those with it. They come here through `lazy`."""

from mtl.inputs.feature_columns import columns_for_index
from mtl.inputs.feature_ids import spread_ids, stored_ids
from mtl.inputs.frames import as_arrow, hash_table
from mtl.inputs.ids import as_text
from mtl.inputs.items import arrange_items, ingest_items
from mtl.inputs.matching import check_doubtful_ids, ingest_pairs, match_all, match_items, rows_among
from mtl.inputs.pins import ingest_pins, pins_of_rows
from mtl.inputs.survey import check_tables, count_rows, has_rules
from mtl.inputs.table_part import open_features
from mtl.inputs.text_part import estimate_shape, open_parts

__all__ = [
    "arrange_items",
    "as_arrow",
    "as_text",
    "check_doubtful_ids",
    "check_tables",
    "columns_for_index",
    "count_rows",
    "estimate_shape",
    "has_rules",
    "hash_table",
    "ingest_items",
    "ingest_pairs",
    "ingest_pins",
    "match_all",
    "match_items",
    "open_features",
    "open_parts",
    "pins_of_rows",
    "rows_among",
    "spread_ids",
    "stored_ids",
]

"""Users' files, arrays and tables to a checked collection. `collection.load_collection` runs the stages.

    finding and hashing     sources, files, formats, given_arrays, frames
    any table, as batches   tables, readers, sheets, sheet_top, lines; then records, roles, numbers, table_files, clues
    columns of text         texts, spread, ids, matching
    descriptors             ingest, matrices, parts; npy, zarr_part, table_part, text_part; feature_ids, checks, content
    items                   items, udlf, catalogue
    pins                    pins, pin_files, owners, times

A module that a run on arrays imports reaches those that need Arrow only through `lazy.tabular`.
"""

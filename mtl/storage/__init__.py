"""The index on disk or in an object store. The only importer of Zarr."""

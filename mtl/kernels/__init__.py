"""The numba policy, and the kernels that several methods share. No Dask, Zarr or files."""

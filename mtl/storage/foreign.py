"""Zarr arrays that users bring, as opposed to those that mtl writes."""

import re
from typing import Any

import zarr

from mtl.errors import InputError


def open_arrays(url: str, name: str) -> dict[str, Any]:
    """The arrays of a group by name, or a lone array under the name ""."""
    node = zarr.open(url, mode="r")
    arrays = {"": node} if isinstance(node, zarr.Array) else dict(sorted(node.arrays()))
    for array in arrays.values():
        codecs = {key: value for key, value in array.metadata.to_dict().items() if key != "attributes"}
        if re.search("pickle", str(codecs), re.IGNORECASE):
            raise InputError(f"{name}: uses the pickle codec, which can run code; save it with another")
    return arrays

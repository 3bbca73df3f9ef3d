"""Several descriptors to one set of initial lists."""

"""Writers of the lists of an index, for other programs."""

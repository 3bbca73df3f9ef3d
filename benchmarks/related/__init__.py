"""The held-out test of related items, and the peers that it is put to."""

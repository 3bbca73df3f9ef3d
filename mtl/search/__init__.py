"""Neighbour search: exact, or within the nearest cells."""

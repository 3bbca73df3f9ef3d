"""Thin entry points: re-indexing from Python, and the papers' experiments."""

"""Pins in the ranking."""

"""What may be shown under an item, and one list for several items."""

"""Compares pins whatever their boards and users are called."""

from collections import defaultdict


def grouping(pins):
    """Describe tuples of item, board, user and any further values, with each board and user known by what it holds."""
    boards, users = defaultdict(list), defaultdict(list)
    for item, board, _, *values in pins:
        boards[board].append((item, *values))
    for item, board, user, *_ in pins:
        users[user].append((item, sorted(boards[board])))
    return sorted((item, sorted(boards[board]), sorted(users[user]), *values) for item, board, user, *values in pins)

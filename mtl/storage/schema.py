"""The stored format: what a manifest's `data` holds, and how older ones become it. docs/format.md has the files.

A dict is a record with exactly these keys, a list repeats its one entry, a string is an array of one of those types,
and a Python type is a JSON value. Anything may be null. No version that departs from this is published, so renaming a
class or a field cannot change the format: a renamed field keeps its key with `field(metadata={"key": ...})`.

To change what is here, raise FORMAT, extend `upgraded` and add an index to tests/format.
"""

from typing import Any

FORMAT = 3

TEXTS = {"data": "uint8", "offsets": "int64"}
ORDER = {"rows": "int32", "positions": "int32"}
SPACE = {"values": "float32 float64 int32", "metric": str}
NEAREST = {"neighbors": "int32", "distances": "float32"}
LISTS = {"neighbors": "int32", "scores": "float32"}
CATALOGUE = {
    "ids": TEXTS,
    "id_order": "int32",
    "lots": "uint64",
    "titles": TEXTS,
    "images": TEXTS,
    "labels": "int32",
    "label_names": TEXTS,
    "eligible": "bool",
    "eligible_blank": "bool",
    "groups": "int32",
    "scopes": "int32",
    "scope_names": TEXTS,
    "blocked": "int64",
    "featured": {"keys": "int64", "places": "int64"},
    "withdrawn": "bool",
    "fillers": "int64",
    "categories": "int32",
    "category_names": TEXTS,
    "attributes": {"names": [str], "is_number": [bool], "values": "float32"},
}
PINS = {
    "item": "int32",
    "board": "int32",
    "user": "int32",
    "weight": "float32",
    "time": "float64",
    "boards": int,
    "users": int,
    "unknown": int,
    "owner_lots": "uint64",
    "guests": int,
    "history": {**dict.fromkeys(("day", "pins", "with_user", "with_board"), "int64"), "weights_vary": bool},
}
PROJECTION = {
    "metric": str,
    "method": str,
    "components": "float64",
    "origin": "float64",
    "angular": bool,
    "weight": float,
    "joined": bool,
    "facts": dict,
    "trained": "uint64",
    "provenance": {
        "lots": "uint64",
        "features": "float32 float64",
        "pins": "uint64",
        "labels": "uint64",
        "metric": str,
    },
}
SEARCHED = {
    "space": SPACE,
    "order": ORDER,
    "nearest": NEAREST,
    "by_lots": bool,
    "placeholders": int,
    "cells": {"centroids": "float64", "starts": "int64", "probes": int, "recall": float, "single": bool},
}
GRAPH = {
    "sweep": {"first": int, "step": int, "count": int},
    "heads": "int32",
    "head_distances": "float64",
    "offsets": "int64",
    "targets": "int32",
    "levels": "uint16",
}
COMPONENTS = {
    **dict.fromkeys(("places", "leaves", "enclosing", "links", "best", "newcomers"), "int32"),
    "minima": "uint16",
    "divisors": "float64",
    "direct": bool,
    "reach": "bool",
    "reach_rows": int,
    "component_counts": [int],
    "edge_counts": [int],
}
RANKING = {
    "searched": [SEARCHED],
    "initial": NEAREST,
    "lists": LISTS,
    "graph": GRAPH,
    "components": COMPONENTS,
    "mixture": {"weights": [float], "powers": [float], "units": [float]},
    "lacking": "bool",
}
RANKER = {
    "shelf": str,
    "trust": float,
    "network": ["float32"],
    "knowledge": {
        "traits": "float32",
        "typical_users": float,
        "kinds": {"of_items": "int32", "count": int, "are_named": bool},
        "partners": {"kinds": "int32", "values": "float32"},
        "best_sellers": {"keys": "int64", "items": "int32"},
    },
    "mates": "int32",
    "shares": "uint8",
    "popularity": float,
}
PIN_SAMPLE = {
    "starts": "int64",
    "shares": "float32",
    "boards": "int32",
    "users": "int32",
    "weights": "float32",
    "min_users": int,
    "board_weight": float,
}
COUNTER = {
    "boards": {
        **dict.fromkeys(("starts", "facts"), "int64"),
        **dict.fromkeys(("boards", "members"), "int32"),
        **dict.fromkeys(("own_weights", "weights"), "float32"),
    },
    "sums": "float32",
    "min_users": int,
    "weight": float,
    "shrinkage": float,
    "first_guest": int,
    "pools": "int32",
}
SHELF = {
    "order": ORDER,
    "lists": LISTS,
    "built": {"projections": [PROJECTION], "ranking": RANKING, "lists": LISTS, "trust": dict, "ranker": RANKER},
    "pin_sample": PIN_SAMPLE,
    "counter": COUNTER,
    "refilled": [{"places": "int32", **LISTS}],
}
DATA = {
    "catalogue": CATALOGUE,
    "rules": CATALOGUE,  # as they were given, over their own ids, where that differs from the catalogue
    "spaces": [SPACE],
    "feature_names": [TEXTS],
    "pins": PINS,
    **SHELF,  # the first of `rerank.shelf`
    "other_shelves": [SHELF],  # and the rest, in order
}


def upgraded(manifest: dict[str, Any]) -> dict[str, Any]:
    """A manifest of any format in today's terms. Keys that it lacks take their defaults, and files never change."""
    if "format" not in manifest:  # 1
        manifest["format"], rerank = 1, manifest["settings"]["rerank"]
        rerank["pins"] = rerank["pins"] and None  # true was the default, and held only for `auto`
        manifest["data"]["built"]["ranking"].pop("diffusion")
    if manifest["format"] == 2:
        _upgrade_ranking(manifest["data"])
        if refilled := manifest["data"]["refilled"]:  # it had one layer
            manifest["data"]["refilled"] = [refilled]
    return manifest


def _upgrade_ranking(data: dict[str, Any]) -> None:
    """Format 2 knew no kinds or base rates. Its network reads the first of today's signals."""
    if ranker := data["built"]["ranker"]:
        ranker["knowledge"] = {"traits": ranker.pop("traits"), "typical_users": ranker.pop("marks")[1]}
        del ranker["lots"]
    if counter := data["counter"]:
        min_users, _, _, weight, shrinkage = counter.pop("totals")
        counter |= {"min_users": min_users, "weight": weight, "shrinkage": shrinkage}


def check(value: Any, schema: Any = DATA, place: str = "data") -> None:
    if value is None:
        return
    if isinstance(schema, dict) and value.keys() == schema.keys():
        for key, part in schema.items():
            check(value[key], part, f"{place}.{key}")
    elif isinstance(schema, list):
        for part in value:
            check(part, schema[0], place)
    elif isinstance(schema, dict) or not _is_of(value, schema):
        raise TypeError(f"{place} departs from format {FORMAT}: it holds {str(value)[:500]}")


def _is_of(value: Any, kind: Any) -> bool:
    if isinstance(kind, str):
        return isinstance(value, dict) and value.get("dtype") in kind.split()
    return isinstance(value, int | float if kind is float else kind)

"""A simulated shop for the demo: a catalogue, and orders in which things of one aisle go together."""

from itertools import product

import numpy as np

AISLES = {
    "tea": ("teapot", "tea cup", "saucer", "milk jug", "sugar bowl", "cake stand"),
    "baking": ("mixing bowl", "rolling pin", "cake tin", "apron", "oven glove", "whisk"),
    "garden": ("watering can", "plant pot", "trowel", "kneeling pad", "seed tin", "bird feeder"),
    "party": ("paper plates", "paper cups", "napkins", "bunting", "balloons", "candles"),
    "desk": ("notebook", "pencil case", "fountain pen", "desk lamp", "letter rack", "sticky notes"),
}
STYLES = ("red", "blue", "green", "yellow", "white", "striped", "spotted", "floral")
ORDERS, CUSTOMERS, SAME_STYLE, STRAYS = 3000, 900, 0.6, 0.1


def tables() -> dict[str, list[str]]:
    """The lines of each file."""
    rng, kinds = np.random.default_rng(0), [(aisle, kind) for aisle, names in AISLES.items() for kind in names]
    catalogue, orders = ["id,title,aisle,eligible"], ["user,board,item"]
    for number, ((aisle, kind), style) in enumerate(product(kinds, STYLES)):
        catalogue.append(f"sku-{number},{style.capitalize()} {kind},{aisle},true")
    per_aisle = len(kinds) // len(AISLES)
    for order in range(ORDERS):
        customer, shelf, taste = rng.integers([CUSTOMERS, len(AISLES), len(STYLES)]).tolist()
        for place in rng.permutation(per_aisle)[: rng.integers(2, 5)]:
            bought = rng.integers(len(kinds)) if rng.random() < STRAYS else shelf * per_aisle + place
            item = bought * len(STYLES) + (taste if rng.random() < SAME_STYLE else rng.integers(len(STYLES)))
            orders.append(f"simulated-customer-{customer},simulated-order-{order},sku-{item}")
    return {"catalogue.csv": catalogue, "orders.csv": orders}

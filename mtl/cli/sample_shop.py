"""A simulated grocer for the demo. Its brands, customers and orders are all made up.

Customers shop for an occasion, so its categories are complements. Products of one category are substitutes, of which
a few sell most and some never sell. Staples are in many orders, whatever the occasion.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import product

import numpy as np

from mtl.model import Array


@dataclass(frozen=True)
class Category:
    """Every brand sells each variety in two sizes."""

    name: str
    varieties: tuple[str, str, str]
    small_size: int  # the large one is twice this
    unit: str
    small_price: float


OCCASIONS = {
    "barbecue": (
        Category("mustard", ("yellow", "Dijon", "wholegrain"), 200, "g", 1.4),
        Category("ketchup", ("classic", "spicy", "low-sugar"), 350, "g", 1.8),
        Category("buns", ("hot dog", "brioche", "sesame"), 4, "pack", 1.3),
        Category("sausages", ("pork", "smoked", "veggie"), 6, "pack", 3.2),
        Category("charcoal", ("lumpwood", "instant", "oak"), 2, "kg", 4.5),
    ),
    "pasta night": (
        Category("spaghetti", ("durum", "wholewheat", "egg"), 500, "g", 1.1),
        Category("tomato sauce", ("basil", "garlic", "chilli"), 350, "g", 1.7),
        Category("parmesan", ("grated", "shaved", "aged"), 80, "g", 2.4),
        Category("olive oil", ("extra virgin", "mild", "organic"), 250, "ml", 3.6),
        Category("red wine", ("Merlot", "Chianti", "Rioja"), 375, "ml", 4.8),
    ),
    "baking": (
        Category("flour", ("plain", "self-raising", "spelt"), 500, "g", 0.9),
        Category("sugar", ("caster", "brown", "icing"), 500, "g", 1.2),
        Category("butter", ("salted", "unsalted", "organic"), 125, "g", 1.5),
        Category("chocolate chips", ("dark", "white", "mini"), 100, "g", 1.4),
        Category("cake cases", ("paper", "foil", "spotted"), 24, "pack", 1.0),
    ),
    "tacos": (
        Category("tortillas", ("corn", "wheat", "mini"), 6, "pack", 1.3),
        Category("salsa", ("mild", "hot", "mango"), 150, "g", 1.2),
        Category("beans", ("black", "pinto", "refried"), 200, "g", 0.7),
        Category("sour cream", ("classic", "light", "chive"), 150, "ml", 0.9),
        Category("cheddar", ("grated", "mature", "smoked"), 200, "g", 2.3),
    ),
    "tea time": (
        Category("tea", ("breakfast", "Earl Grey", "green"), 40, "bags", 1.6),
        Category("biscuits", ("ginger", "oat", "chocolate"), 150, "g", 1.0),
        Category("scones", ("plain", "fruit", "cherry"), 4, "pack", 1.5),
        Category("jam", ("strawberry", "apricot", "cherry"), 200, "g", 1.7),
        Category("honey", ("clear", "set", "heather"), 250, "g", 2.6),
    ),
    "bathroom": (
        Category("shampoo", ("coconut", "volume", "mild"), 250, "ml", 2.2),
        Category("conditioner", ("coconut", "volume", "repair"), 250, "ml", 2.3),
        Category("shower gel", ("mint", "mango", "honey"), 250, "ml", 1.5),
        Category("toothpaste", ("mint", "whitening", "charcoal"), 75, "ml", 1.8),
        Category("toothbrushes", ("soft", "medium", "bamboo"), 2, "pack", 1.9),
    ),
}
STAPLES = (
    Category("bananas", ("ripe", "organic", "mini"), 5, "pack", 0.9),
    Category("milk", ("whole", "skimmed", "oat"), 1, "l", 1.0),
    Category("eggs", ("free-range", "barn", "organic"), 6, "pack", 1.6),
)
CATEGORIES = (*(category for categories in OCCASIONS.values() for category in categories), *STAPLES)
BRANDS = {"Hillfold": 1.0, "Pennywick": 0.7, "Marlowby": 1.2, "Goldfern": 1.6}  # with each one's level of prices
SIZES = {1: 1.0, 2: 1.7}  # times the small size, and times its price
PER_CATEGORY = 3 * len(BRANDS) * len(SIZES)
NEVER_SOLD = 4  # of each category
ORDERS = 6000
CUSTOMERS = 600
FIRST_DAY = datetime(2025, 1, 6)
HOURS_OPEN = 26 * 7 * 24
OCCASION_CHANCE = 0.55  # that an order holds each category of its occasion
STAPLE_CHANCE = 0.45
STRAY_CHANCE = 0.01
BRAND_LOYALTY = 4  # a customer's favourite brand is so many times as likely


def tables() -> dict[str, list[str]]:
    """Return the lines of each file, with the header first."""
    return {"catalogue.csv": _catalogue(), "orders.csv": _orders(np.random.default_rng(0))}


def _catalogue() -> list[str]:
    """Products are numbered by category, then variety, brand and size."""
    lines = ["id,title,category,brand,size,price,eligible"]
    for category in CATEGORIES:
        for variety, brand, times in product(category.varieties, BRANDS, SIZES):
            size = f"{category.small_size * times} {category.unit}"
            price = category.small_price * BRANDS[brand] * SIZES[times]
            title = f"{brand} {variety} {category.name} {size}"
            lines.append(f"sku-{len(lines) - 1},{title},{category.name},{brand},{size},{price:.2f},true")
    return lines


def _orders(rng: np.random.Generator) -> list[str]:
    appeal = _appeal(rng)
    brand_of_product = np.arange(PER_CATEGORY) // len(SIZES) % len(BRANDS)
    favourite_brands = rng.integers(len(BRANDS), size=CUSTOMERS)
    tastes = rng.dirichlet(np.full(len(OCCASIONS), 0.7), size=CUSTOMERS)
    chances = _category_chances()
    lines = ["user,board,item,time"]
    for order, hour in enumerate(np.sort(rng.integers(HOURS_OPEN, size=ORDERS)).tolist()):
        customer = rng.integers(CUSTOMERS)
        occasion = rng.choice(len(OCCASIONS), p=tastes[customer])
        loyalty = np.where(brand_of_product == favourite_brands[customer], BRAND_LOYALTY, 1)
        time = (FIRST_DAY + timedelta(hours=hour)).isoformat()
        for category in np.flatnonzero(rng.random(len(CATEGORIES)) < chances[occasion]):
            weights = appeal[category] * loyalty
            item = category * PER_CATEGORY + rng.choice(PER_CATEGORY, p=weights / weights.sum())
            lines.append(f"simulated-customer-{customer},simulated-order-{order},sku-{item},{time}")
    return lines


def _appeal(rng: np.random.Generator) -> Array:
    """Weigh each category's products (categories x products). Only the first category sells in the order of its ids."""
    by_rank = np.arange(1, PER_CATEGORY - NEVER_SOLD + 1) ** -1.5
    appeal = np.tile(np.pad(by_rank, (0, NEVER_SOLD)), (len(CATEGORIES), 1))
    appeal[1:] = rng.permuted(appeal[1:], axis=1)
    return appeal


def _category_chances() -> Array:
    """Give the chance that an order holds a category (occasions x categories)."""
    usual = [STAPLE_CHANCE if category in STAPLES else STRAY_CHANCE for category in CATEGORIES]
    is_wanted = [[category in wanted for category in CATEGORIES] for wanted in OCCASIONS.values()]
    return np.where(is_wanted, OCCASION_CHANCE, usual)

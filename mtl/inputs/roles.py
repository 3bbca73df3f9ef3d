"""What a column of a table can be, by its name."""

import re
from collections.abc import Sequence

from mtl.config import Columns
from mtl.errors import InputError

ITEM_COLUMNS = ("id", "label", "image", "eligible", "group", "title", "scope", "category")
BY_NAME = "column "  # begins the role of a column that is read under its own name, as an attribute is
PIN_COLUMNS = ("item", "board", "user", "time", "weight")
ID_NAME = re.compile(r"(?i:(^|[\W_])(ids?|skus?|uuid|guid|ean|upc|gtin|isbn|asin))$|[a-z](Id|ID)s?$")
COUNTERS = ("index", "level0", "row", "rownr", "rownum", "rownumber", "")
# What pandas, Dask and R call an index that has no name.
NO_NAME = re.compile(r"|__index_level_\d+__|__null_dask_index__|Unnamed: [\d.]+|\.\.\.1")


def plain(name: str) -> str:
    """A column's name without case, spaces or punctuation: "Product ID" is product_id."""
    return re.sub(r"[\s_#-]+", "", name).casefold()


def role_by_name(name: str) -> str:
    return BY_NAME + name


def item_roles(columns: Columns) -> tuple[str, ...]:
    """List the roles that a column of the items can have, with one for each attribute."""
    return *ITEM_COLUMNS, *map(role_by_name, columns.attributes)


def check_none_named(columns: Columns, cause: str) -> None:
    """Refuse a category or attributes where, for the given cause, no table can hold them."""
    for key in ("category", "attributes"):
        if getattr(columns, key):
            raise InputError(
                f"input.columns.{key} is read from a table of items, but {cause}",
                "give that table as input.items. It may be the same file as the features",
            )


def names_of(role: str, columns: Columns) -> tuple[str, ...]:
    """The configured name, then the role's own. A role that counts only when it is named may have none."""
    if role.startswith(BY_NAME):
        return (role.removeprefix(BY_NAME),)
    if role == "category":  # a catalogue may well have another column of that name
        return (columns.category,) if columns.category else ()
    if role == "neighbor":
        return role, "neighbour"
    return (named, role) if (named := getattr(columns, role) if role in Columns.model_fields else role) else ()


def find_column(name: str, header: Sequence[str], *wanted: str) -> int | None:
    """The position of the first of the wanted names that is there."""
    cells = list(map(plain, header))
    for one in wanted:
        found = [position for position, cell in enumerate(cells) if cell == plain(one)] if plain(one) in cells else []
        if len(found) > 1:
            raise InputError(f"{name}: columns {found[0] + 1} and {found[1] + 1} are both named {one!r}")
        if found:
            return found[0]
    return None


def find_all(header: Sequence[str], wanted: Sequence[str]) -> list[int | None]:
    """The position of each name: as it is spelled, or else without case and punctuation."""
    exact = {cell: position for position, cell in enumerate(header)}
    loose = {plain(cell): position for position, cell in enumerate(header)}
    return [exact.get(name, loose.get(plain(name))) for name in wanted]

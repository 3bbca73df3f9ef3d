"""Which columns of a table are features."""

from collections.abc import Sequence

from mtl.config import Columns
from mtl.errors import InputError
from mtl.inputs.checks import check_dimensions
from mtl.inputs.records import find_column
from mtl.inputs.roles import ITEM_COLUMNS
from mtl.inputs.sheets import plain

PANDAS_INDEX = {"", "indexlevel0", "unnamed:0"}


def choose_columns(name: str, header: Sequence[str], columns: Columns) -> tuple[int | None, list[int]]:
    """The position of the id, if there is one, and those of the features."""
    names = [plain(cell) for cell in header]
    taken = {role: find_column(name, header, role, columns) for role in ITEM_COLUMNS}
    # The pins' name for an item is an id too, and must not pass for a feature when it is a number.
    id_column = taken["id"] if taken["id"] is not None else find_column(name, header, "item", columns)
    if columns.features:
        positions = {cell: position for position, cell in enumerate(names)}
        if missing := [wanted for wanted in columns.features if plain(wanted) not in positions]:
            raise InputError(f"{name}: has no column {missing[0]!r}, which input.columns.features names")
        return id_column, [positions[plain(wanted)] for wanted in columns.features]
    others = {id_column, *taken.values()}
    features = [at for at, cell in enumerate(names) if at not in others and cell not in PANDAS_INDEX]
    check_dimensions(name, len(features))
    if not features:
        raise InputError(f"{name}: has no column of features among {', '.join(map(repr, header[:12]))}")
    if like_ids := [header[at] for at in features if header[at].lower().endswith(("_id", " id", "-id"))]:
        raise InputError(
            f"{name}: column {like_ids[0]!r} looks like an id, not a feature. Name it in input.columns.id, "
            "or list the features in input.columns.features"
        )
    return id_column, features

from dataclasses import dataclass, field

import pytest

from mtl.storage import records, schema
from mtl.storage.folder import Folder

KIND = {"first": int, "step": int}


def test_a_renamed_field_keeps_its_stored_key():
    @dataclass
    class Renamed:
        lowest: int = field(metadata={"key": "first"})
        step: int

    stored = records.encode(Renamed(3, 5))
    schema.check(stored, KIND)
    assert records.decode(stored, Renamed, Folder("")) == Renamed(3, 5)


@pytest.mark.parametrize("stored", [{"lowest": 3, "step": 5}, {"first": 3}, {"first": 3, "step": "5"}])
def test_a_departure_from_the_format_is_an_error(stored):
    with pytest.raises(TypeError, match="departs from format"):
        schema.check(stored, KIND)

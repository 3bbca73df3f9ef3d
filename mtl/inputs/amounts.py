"""Numbers as a catalogue writes them, such as 1.299,00 € or 12 kg."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mtl.inputs import limits
from mtl.inputs.numbers import parse_numbers
from mtl.inputs.texts import hashes_of
from mtl.model import Array

# A unit of letters needs a space beside the number, or codes such as M194 and 4K would be amounts.
PARTS = (
    r"^(?P<sign>[-+]?)(?P<before>[a-z]{0,2}\p{Sc}|[a-z]{3} |) *(?P<inner_sign>[-+]?)"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?[.,]?(?:e[-+]?\d+)?)(?P<after> *[\p{Sc}%]| +\pL{1,3}\.?|)$"
)
SPELLINGS = {
    "\N{MINUS SIGN}": "-",
    "\N{RIGHT SINGLE QUOTATION MARK}": "'",
    "^true$": "1",
    "^false$": "0",
    r"^\((.+)\)$": r"-\1",  # as accountants write it
    r"^(.*\d)-$": r"-\1",
}


class Amounts(NamedTuple):
    """What each cell is as a number. A reading that the cell does not allow is NaN."""

    with_point: Array  # float64: its value if the decimal mark is a point
    with_comma: Array  # float64: its value if the decimal mark is a comma
    units: Array  # uint64: a hash of its currency or unit, and 0 without one


def read_amounts(cells: pa.ChunkedArray) -> Amounts:
    """Read trimmed text cells under both decimal marks, since only a whole column shows which is meant."""
    text = pc.utf8_lower(pc.utf8_normalize(cells, "NFKD")).combine_chunks()  # every kind of space becomes a plain one
    for spelling, usual in SPELLINGS.items():
        text = pc.replace_substring_regex(text, spelling, usual)
    parts = pc.extract_regex(text, PARTS)
    sign, before, inner_sign, digits, after = (part.fill_null("").cast(pa.string()) for part in parts.flatten())
    is_negative = np.asarray(pc.or_(pc.equal(sign, "-"), pc.equal(inner_sign, "-")))
    factors = np.where(is_negative, -1, 1)
    units = pc.utf8_trim_whitespace(pc.binary_join_element_wise(before, after, ""))
    return Amounts(
        with_point=factors * _values(digits, decimal=".", thousands=","),
        with_comma=factors * _values(digits, decimal=",", thousands="."),
        units=np.where(np.asarray(pc.equal(units, "")), np.uint64(0), hashes_of(units)),
    )


def _values(digits: pa.Array, decimal: str, thousands: str) -> Array:
    separator = f"[{thousands}' ]"
    grouped = rf"[1-9]\d{{0,2}}({separator}\d{{2,3}})*{separator}\d{{3}}"  # India groups by two
    is_number = pc.match_substring_regex(digits, rf"^(\d*|{grouped})([{decimal}]\d*)?(e[-+]?\d+)?$")
    bare = pc.if_else(is_number, pc.replace_substring_regex(digits, separator, ""), "")
    values = parse_numbers(bare, lambda _, cell: f"{cell!r} is not a number", decimal)
    return np.where(values <= limits.MAX_MAGNITUDE, values, np.nan)

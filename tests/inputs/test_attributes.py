"""Categories and attributes of simulated items."""

import numpy as np
import pandas as pd
import pytest

import mtl
from mtl.config import Columns, load
from mtl.errors import InputError
from mtl.inputs.items import read_items
from mtl.inputs.sources import locate
from mtl.job.plan import dry_run

NAN = np.nan
NAMED = {"category": "type", "attributes": ["brand", "price"]}


@pytest.fixture
def attribute(write):
    """Reads the given cells from a file, and returns whether they are numbers, and their values."""

    def read(cells, delimiter=","):
        lines = [f"id{delimiter}price", *(f'p{row}{delimiter}"{cell}"' for row, cell in enumerate(cells))]
        location = locate(write("items.csv", "\n".join(lines) + "\n"))
        found = read_items(location, Columns(attributes="price")).attributes
        return found.is_number[0], found.values[:, 0]

    return read


@pytest.mark.parametrize(
    ("cells", "delimiter", "expected"),
    [
        (["1.5", "", "NA", "n/a", "-", "\N{MINUS SIGN}2", "1e3"], ",", [1.5, NAN, NAN, NAN, NAN, -2, 1000]),
        (["$1,299.00", "$5", "-$2.50", "7", "$1,200"], ",", [1299, 5, -2.5, 7, 1200]),
        (["1.299,00 €", "2,5\N{NO-BREAK SPACE}€", "1.200 €", "1 300 €"], ",", [1299, 2.5, 1200, 1300]),
        (["9.99 USD", "USD 10"], ",", [9.99, 10]),
        (["1'299.50", "1,23,456"], ";", [1299.5, 123456]),
        (["1,234", "-2,345", "3"], ";", [1.234, -2.345, 3]),
        (["1.234", "3"], ",", [1.234, 3]),
        (["(3.5)", "($2)", "4-", "#DIV/0!"], ",", [-3.5, -2, -4, NAN]),
        (["TRUE", "false"], ",", [1, 0]),
    ],
)
def test_numbers_as_people_save_them(attribute, caplog, cells, delimiter, expected):
    is_number, values = attribute(cells, delimiter)
    assert is_number
    np.testing.assert_array_equal(values, np.float32(expected))
    assert "WARNING" not in caplog.text


@pytest.mark.parametrize(
    ("cells", "delimiter"), [(["950", "1,200"], ","), (["950", "1.200"], ";"), (["1.5", "1,200", "2,5"], ",")]
)
def test_a_mark_that_may_be_either_is_refused(attribute, cells, delimiter):
    with pytest.raises(InputError, match=r"line 3: price is '1.200', which may have a decimal mark"):
        attribute(cells, delimiter)


@pytest.mark.parametrize("strays", [["on request"], ["on request"] * 30, ["inf", "1e99"], ["€5"]])
def test_stray_words_among_numbers_are_missing_and_named(attribute, caplog, strays):
    is_number, values = attribute([*(f"${price}" for price in range(20)), *strays])
    assert is_number
    np.testing.assert_array_equal(values, [*range(20), *[NAN] * len(strays)])
    assert f"line 22: price is {strays[0]!r}" in caplog.text


@pytest.mark.parametrize(
    ("cells", "warns"),
    [(["38", "40", "42", "L", "XL"], True), (["14 oz", "2 lb", "6 ct"], False), (["M19", "M20", "M21"], False)],
)
def test_sizes_and_codes_are_words(attribute, caplog, cells, warns):
    is_number, values = attribute(cells)
    assert not is_number
    assert len(set(values)) == len(cells)
    assert ("read as words" in caplog.text) == warns


def test_one_stray_word_does_not_turn_a_small_table_into_words(attribute):
    np.testing.assert_array_equal(attribute(["1", "about 2", "3"])[1], [1, NAN, 3])


def test_words_are_equal_whatever_their_case(attribute):
    _, values = attribute(["Weiß", " WEISS ", "NA", "", "NULL"])
    assert values[0] == values[1] != values[2]
    assert np.isnan(values).tolist() == [False, False, False, True, True]


def shop(count=60):
    rng = np.random.default_rng(0)
    items = pd.DataFrame({"id": [f"p{number}" for number in range(count)]})
    items["type"] = rng.choice(["tea", "jam", "oil", " ", None], count)
    items["brand"] = rng.choice(["Acme", "ACME ", "Zed", None], count)
    items["price"] = rng.choice([1.234, 2.5, 3e7, NAN], count).astype(np.float32)
    return items, pd.DataFrame({"id": items.id, "x": rng.random(count), "y": rng.random(count)})


@pytest.mark.parametrize("form", ["frame", "csv", "parquet"])
def test_they_follow_their_items_in_pieces(collect, tiny_pieces, form):
    items, features = shop()
    features = features.sample(frac=1, random_state=0)
    features.iloc[5, 1] = NAN
    items = items[2:]
    items.to_csv("items.csv", index=False, sep=";", decimal=",")
    items.to_parquet("items.parquet", row_group_size=7)
    given = items if form == "frame" else f"items.{form}"
    found = collect(features=features, items=given, max_invalid_rows=1, columns=NAMED | {"group": "type"}).catalogue
    expected = items.set_index("id").reindex(features.dropna().id)
    names = [*found.category_names.tolist(), ""]
    assert [names[code] for code in found.categories] == expected.type.fillna("").str.strip().tolist()
    assert sorted(names) == ["", "jam", "oil", "tea"]
    assert found.groups is not None
    assert (found.attributes.names, found.attributes.is_number) == (["brand", "price"], [False, True])
    brands, prices = found.attributes.values.T
    assert pd.factorize(brands)[0].tolist() == pd.factorize(expected.brand.str.strip().str.lower())[0].tolist()
    np.testing.assert_array_equal(prices, expected.price)


def test_they_are_no_features_and_are_stored(folder):
    items, features = shop()
    items.assign(type=np.arange(60) % 3).merge(features).to_csv("all.csv", index=False)
    mtl.run({"output": "index", "input": {"features": "all.csv", "items": "all.csv", "columns": NAMED}})
    index = mtl.open_index("index")
    assert index.spaces[0].values.shape == (60, 2)
    assert index.catalogue.category_names.tolist() == ["0", "1", "2"]
    np.testing.assert_array_equal(index.catalogue.attributes.values[:][:, 1], items.price)


def test_they_count_only_when_named_and_filled(collect, caplog):
    items, features = shop()
    found = collect(features=features, items=items.rename(columns={"type": "category"})).catalogue
    assert (found.categories, found.attributes) == (None, None)
    found = collect(features=features, items=items.assign(type=None, brand="NULL"), columns=NAMED).catalogue
    assert (found.categories, found.attributes.names) == (None, ["price"])
    assert "the column brand is empty" in caplog.text


@pytest.mark.parametrize("columns", [{"category": "kind"}, {"attributes": ["price", "kind"]}])
@pytest.mark.parametrize(
    ("items", "message"),
    [
        ("items.csv", "items.csv: has no column 'kind'"),
        (None, "input.items is not set"),
        ("names.txt", "list of names"),
    ],
)
def test_a_named_column_must_be_there_also_in_a_dry_run(collect, write, columns, items, message):
    write("items.csv", "id,category,price\na,tea,1\nb,jam,2\n")
    write("names.txt", "a\nb\n")
    given = {"features": np.eye(2), "items": items, "columns": columns}
    with pytest.raises(InputError, match=message):
        collect(**given)
    with pytest.raises(InputError, match=message):
        dry_run(load({"output": "index", "input": given}))

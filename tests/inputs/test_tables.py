"""Items and pins."""

import datetime
import random

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mtl.config import Columns
from mtl.errors import InputError
from mtl.inputs import lines
from mtl.inputs.items import read_items, read_labels
from mtl.inputs.pins import read_pins
from mtl.inputs.sources import locate
from mtl.model import Texts
from tests.inputs.grouping import grouping

ITEMS = "id,label,eligible,group\n007,café,true,g\n7,NA,false,\nNA,,TRUE,g\n1e3,café,,h\n"
FEATURES = "id,a,b\n007,0.5,-1.25\n7,2,1e-3\nNA,0,1\n1e3,1000.5,2\n"
PINS = "item,board\n007,x\n1e3,x\n7,y\n"
IDS = Texts.of(["007", "7", "NA", "1e3"])


def each_line(change):
    return lambda text: "".join(change(line) + "\n" for line in text.splitlines())


def header(change):
    return lambda text: change(text.partition("\n")[0]) + "\n" + text.partition("\n")[2]


SPREADSHEETS = {
    "clean": lambda text: text,
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "loud header": header(lambda line: line.upper().replace(",", " , ")),
    "other order": each_line(lambda line: ",".join([*line.split(",")[1:], line.split(",")[0]])),
    "title": lambda text: "Export of 3 May, by Zoë\n\n" + text,
    "padded title": lambda text: "Catalogue" + "," * text.partition("\n")[0].count(",") + "\n" + text,
    "separator hint": lambda text: "sep=;\n" + text.replace(",", ";"),
    "empty rows": lambda text: "\n" + text.replace("\n7", "\n\n,,\n  \n,,,\n7") + ",,,\n\n",
    "quotes": each_line(lambda line: '"' + line.replace(",", '","') + '"'),
    "spaces": lambda text: text.replace(",", " , "),
    "empty column": each_line(lambda line: line + ","),
    "no last newline": str.rstrip,
}


@pytest.mark.parametrize("form", SPREADSHEETS)
def test_a_spreadsheet_gives_the_clean_result(form, write, collect):
    texts = {"features": FEATURES, "items": ITEMS, "pins": PINS}
    collection = collect(**{key: write(f"{key}.csv", SPREADSHEETS[form](text)) for key, text in texts.items()})
    catalogue = collection.catalogue
    assert collection.spaces[0].values.tolist() == [[0.5, -1.25], [2, 0.001], [0, 1], [1000.5, 2]]
    assert catalogue.ids.tolist() == IDS.tolist()
    assert (catalogue.labels.tolist(), catalogue.label_names.tolist()) == ([0, 1, -1, 0], ["café", "NA"])
    assert (catalogue.eligible.tolist(), catalogue.groups.tolist()) == ([True, False, True, False], [0, -1, 0, 1])
    assert (collection.pins.item.tolist(), collection.pins.board.tolist()) == ([0, 1, 3], [0, 1, 0])


def test_a_quoted_line_break_survives_any_block_edge(write, monkeypatch):
    name = write("items.csv", 'id,label\na,"one\ntwo, three"\nb,"say ""x"""\nc,5" disk\n')
    for length in range(1, 45):
        monkeypatch.setattr(lines, "BLOCK_LENGTH", length)
        assert read_items(locate(name), Columns()).label_names.tolist() == ["one\ntwo, three", 'say "x"', '5" disk']


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("id,label\n", "has no items"),
        ("sku,label\na,b\n", "no column 'id'.*input.columns.id"),
        ("id,ID\na,b\n", "both named 'id'"),
        ('Title\nid,label\na,"x\ny"\n\nb,y\na,z\n', "line 7: the id 'a' is repeated .*line 3"),
        ("id,label\na,x\n,y\n", "line 3: the id is empty"),
        ("id,label\na,x,y\n", "line 2: has 3 cells, not 2"),
        ('id,note\na,"x\nb,y\n', "line 2: a quote is not closed"),
        ('id,note\na,"x\nb,y\nc,"z\n', "line 2: a quote is not closed"),
        ("id,eligible\na,maybe\n", "line 2: eligible is 'maybe'"),
        ("id,label\na,café\n".encode("cp1252"), "line 2: is not UTF-8"),
        ("id,label\na,b\n".encode("utf-16"), "line 1: .*not UTF-8"),
    ],
)
def test_bad_items_are_placed(content, message, write):
    with pytest.raises(InputError, match=f"items.csv.*{message}"):
        read_items(locate(write("items.csv", content)), Columns())


def test_arrow_alone_would_let_an_open_quote_swallow_rows():
    """Once this fails, `lines.read_blocks` can give way to Arrow's streaming reader."""
    options = pyarrow.csv.ParseOptions(newlines_in_values=True)
    assert len(pyarrow.csv.open_csv(pa.BufferReader(b'id,note\na,"x\nb,y\n'), parse_options=options).read_all()) == 1


def test_udlf_lists_and_classes_serve_as_items(write):
    names = read_items(locate(write("list.txt", "b.png\r\nhttp://x/a.png\r\n\r\n")), Columns())
    assert (names.ids.tolist(), names.labels) == (["b.png", "http://x/a.png"], None)
    classes = read_items(locate(write("classes.txt", "b.png:2\na.png:1\nc.png:2")), Columns())
    assert (classes.ids.tolist(), classes.labels.tolist()) == (["b.png", "a.png", "c.png"], [0, 1, 0])
    with pytest.raises(InputError, match="line 3: is not name:class"):
        read_items(locate(write("classes.txt", "b.png:2\na.png:1\nc.png")), Columns())


def test_labels_for_an_existing_catalogue(write):
    labels, names = read_labels(write("new.csv", "id,label\n1e3,b\nother,c\n7,a\n"), IDS)
    assert (labels.tolist(), names.tolist()) == ([-1, 0, -1, 1], ["a", "b"])
    with pytest.raises(InputError, match="gives no item of the index a label"):
        read_labels(write("new.csv", "id\n7\n"), IDS)


def triples(pins):
    users = [None] * len(pins.item) if pins.user is None else pins.user.tolist()
    return list(zip(pins.item.tolist(), pins.board.tolist(), users, strict=True))


@given(
    st.lists(st.tuples(st.integers(0, 3), st.sampled_from("abc"), st.sampled_from("uvw")), min_size=1, max_size=30),
    st.sampled_from(["user", "shared"]),
)
def test_pins_match_a_literal_reading_in_any_order(write, rows, scope):
    def board(row):
        return row[1:] if scope == "user" else row[1]

    expected = {(row[0], board(row), row[2]) for row in rows}
    counts = len(set(map(board, rows))), len({row[2] for row in rows})
    for order in rows, random.Random(0).sample(rows, len(rows)):
        text = "item,board,user\n" + "".join(f"{IDS[item]},{name},{user}\n" for item, name, user in order)
        pins = read_pins(locate(write("pins.csv", text)), IDS, board_scope=scope)
        assert (grouping(triples(pins)), pins.boards, pins.users) == (grouping(expected), *counts)


def test_a_user_stands_in_for_a_board_and_a_board_for_a_user(write):
    pins = read_pins(locate(write("p.csv", "user,item\nv,7\nu,NA\n")), IDS)
    assert grouping(triples(pins)) == grouping([(1, "v", "v"), (2, "u", "u")])
    pins = read_pins(locate(write("p.csv", "user,board,item\nu,b,007\nu,,7\n,b,NA\n")), IDS)
    assert grouping(triples(pins)) == grouping([(0, "b", "u"), (1, "u", "u"), (2, "b", "b")])


def test_unknown_items_are_counted_and_shown(write, caplog):
    name = write("p.csv", "Product ID,playlist\n7,a\n07,a\ngone,b\n")
    pins = read_pins(locate(name), IDS, Columns(item="product_id", board="playlist"))
    assert (triples(pins), pins.unknown, pins.boards) == ([(1, 0, None)], 2, 1)
    assert "2 of 3 pins for unknown items, such as '07'" in caplog.text


def test_the_window_counts_back_from_the_newest_pin_of_any_file(write):
    write("days/1.csv", "item,board,time\n007,a,2020-01-01\n007,b,2020-01-08 00:00:00\n")
    write("days/2.csv", "time,item,board\n2020-01-08T01:00:00+02:00,7,c\n1578528000,7,d\n1578528000123,NA,d\n")
    write("days/.3.csv.part", "item,bo")
    pq.write_table(pa.table({"item": ["1e3"], "board": ["e"], "time": [datetime.date(2020, 1, 10)]}), "days/3.parquet")
    assert triples(read_pins(locate("days"), IDS, window_days=2)) == [
        (0, 0, None),
        (1, 1, None),
        (2, 1, None),
        (3, 2, None),
    ]
    assert read_pins(locate("days"), IDS).boards == 5
    assert read_pins(locate("days/*.csv"), IDS).boards == 4


def test_parquet_numbers_are_ids_too(folder):
    table = {
        "item": [7.0],
        "board": pa.array(["b"]).dictionary_encode(),
        "time": pa.array([10**18], pa.timestamp("ns", "CET")),
    }
    pq.write_table(pa.table(table), "p.parquet")
    assert triples(read_pins(locate("p.parquet"), IDS, window_days=1)) == [(1, 0, None)]


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        ("item,board,user\n7,b,u\nNA,b,v\n", {}, "line 3: board 'b' appears under .*'u' and 'v'.*input.board_scope"),
        ("item,board\nsku-7,b\n", {}, "only 0 of 1 rows.*'sku-7'.*'007'"),
        ("item,shelf\n7,b\n", {}, "no column 'board' or 'user'"),
        ("item,board\n7,\n", {}, "line 2: the pin has no board or user"),
        ("board,item\nb,7\nb,", {}, "line 3: the pin has no item"),
        ("item,board\n7,b\nN", {}, "line 3: has 1 cells, not 2; is the file cut short"),
        ("item,board\n" + "7,b\n" * 99 + "7,\0\0\0", {}, "line 101: holds zero bytes"),
        ("item,board\n7,b\n", {"window_days": 1}, "no column 'time'"),
        ("item,board,time\n7,b,2020-01-01\n7,b,01/02/2020\n", {"window_days": 1}, "line 3: the time '01/02/2020'"),
    ],
)
def test_bad_pins_are_placed(content, settings, message, write):
    with pytest.raises(InputError, match=f"pins.csv.*{message}"):
        read_pins(locate(write("pins.csv", content)), IDS, **settings)


def test_half_a_parquet_file_is_refused(folder):
    pq.write_table(pa.table({"item": ["7"] * 99, "board": np.arange(99)}), "p.parquet")
    (folder / "p.parquet").write_bytes((folder / "p.parquet").read_bytes()[:500])
    with pytest.raises(InputError, match=r"p\.parquet: cannot be read"):
        read_pins(locate("p.parquet"), IDS)


def test_labels_that_look_alike_are_pointed_out(write, caplog):
    items = read_items(locate(write("items.csv", "id,label\na,Caf\u00e9\nb,tea\nc,cafe\u0301\n")), Columns())
    assert items.labels.tolist() == [0, 1, 2]
    assert "look alike, but count as two labels" in caplog.text

import csv

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer

import mtl
from mtl.cli import main
from mtl.descriptors import table, tfidf

KINDS, COLOURS = ["mug", "lamp", "rug", "vase", "clock"], ["red", "blue", "green", "grey"]
ROWS = [[f"p{n}", f"{COLOURS[n % 4]} {KINDS[n % 5]}", f"A {KINDS[n % 5]},\nmodel m{n}", n % 7 > 0] for n in range(80)]
HEADER = ["id", "name", "about", "eligible"]


def write(path, rows, **options):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, **options).writerows(rows)
    return path


def describe(source, output, *options):
    options = options or ("--text", "name", "about")
    return CliRunner().invoke(
        main, ["describe", str(source), "--descriptor", "tfidf", "--output", str(output), *options]
    )


def features(source, output, *options):
    done = describe(source, output, *options)
    assert done.exit_code == 0, done.output
    return np.load(output / "features.npy")


def test_a_catalogue_and_orders_give_titled_lists(tmp_path):
    rows = [*ROWS, ["=1+1", "=red mug", "@home", True]]
    vectors = features(
        write(tmp_path / "t.csv", [["SKU", *HEADER[1:]], *rows]), tmp_path, "--text", "name", "about", "--id", "sku"
    )
    pins = write(tmp_path / "pins.csv", [["board", "item"], *([n % 5, f"p{n}"] for n in range(80))])
    assert CliRunner().invoke(main, ["run", str(tmp_path / "config.toml"), "--pins", str(pins)]).exit_code == 0
    index = mtl.open_index(tmp_path / "index.zarr")
    assert (index.ids, index.catalogue.titles.tolist()) == ([row[0] for row in rows], [row[1] for row in rows])
    assert all(int(other[1:]) % 5 == 1 and int(other[1:]) % 7 for other, _ in index.query("p1", 5))
    assert vectors.shape == (81, 384)
    with (tmp_path / "items.csv").open(newline="") as file:
        assert not [cell for row in csv.reader(file) for cell in row if cell.startswith(("=", "@"))]


def test_a_row_without_text_has_no_content(tmp_path):
    vectors = features(write(tmp_path / "t.csv", [HEADER, *ROWS, ["blank", "", "NULL", True]]), tmp_path / "out")
    assert vectors.any(axis=1).tolist() == [True] * 80 + [False]


def test_cosines_are_near_those_of_sparse_tfidf(tmp_path):
    vectors = features(write(tmp_path / "t.csv", [HEADER, *ROWS]), tmp_path / "out")
    exact = TfidfVectorizer(sublinear_tf=True, token_pattern=r"\w+").fit_transform(f"{r[1]} {r[2]}" for r in ROWS)
    assert np.abs(vectors @ vectors.T - (exact @ exact.T).toarray()).mean() < 0.05


def test_case_accents_and_punctuation_do_not_count_and_unspaced_scripts_do():
    texts = pa.array(["Café-Crème!", "  cafe CREME", "红色杯子", "蓝色杯子"])
    vectors = tfidf.embed_tfidf(np.ones(tfidf.BUCKETS, np.uint8), texts)
    assert (vectors[0] == vectors[1]).all() and vectors[2] @ vectors[3] > 0.6


@given(st.lists(st.text(), min_size=1, max_size=6))
def test_a_vector_depends_on_its_own_text_alone(texts):
    weights = np.full(tfidf.BUCKETS, 37, np.uint8)
    alone = [tfidf.embed_tfidf(weights, pa.array([text]))[0] for text in texts]
    np.testing.assert_array_equal(tfidf.embed_tfidf(weights, pa.array(texts)), alone)


def test_every_form_of_a_table_and_way_to_run_gives_the_same_bytes(tmp_path, monkeypatch):
    expected = features(clean := write(tmp_path / "t.csv", [HEADER, *ROWS]), tmp_path / "out")
    saved = write(tmp_path / "s.csv", [["Catalogue"], [], [name.upper() for name in HEADER], *ROWS], delimiter=";")
    columns = dict(zip(HEADER, zip(*ROWS, strict=True), strict=True))
    columns |= {"vector": [[0.5]] * 80}
    pq.write_table(pa.table(columns), tmp_path / "t.parquet")
    monkeypatch.setattr(table, "WORD_TASK_ROWS", 7)
    monkeypatch.setattr(table, "TASKS_AT_ONCE", 3)
    for source in (saved, tmp_path / "t.parquet"):
        np.testing.assert_array_equal(features(source, tmp_path / source.suffix[1:]), expected)
    on_workers = features(clean, tmp_path / "workers", "--text", "name", "--text", "about", "--workers", "1")
    np.testing.assert_array_equal(on_workers, expected)


def test_a_second_run_embeds_only_what_changed_and_keeps_an_edited_config(tmp_path):
    out, source = tmp_path / "out", tmp_path / "t.csv"
    first = features(write(source, [HEADER, *ROWS]), out)
    (out / "config.toml").write_text("# mine")
    rows = [["new", "teal kettle", "", True], ["p0", "red jug", "", True], *ROWS[:0:-1]]
    assert "2 embedded now" in describe(write(source, [HEADER, *rows]), out).stdout
    np.testing.assert_array_equal(np.load(out / "features.npy")[2:], first[:0:-1])
    assert (out / "config.toml").read_text() == "# mine"
    write(source, [HEADER, *rows, *([f"q{n}", f"jug {n}", "", True] for n in range(40))])
    np.testing.assert_array_equal(features(source, out), features(source, tmp_path / "fresh"))


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([HEADER, *ROWS], ["--text", "nome"], "has no column 'nome' among ['id', 'name'"),
        ([HEADER, *ROWS], ["--text", "name", "--id", "code"], "has no column 'code'"),
        ([HEADER, *ROWS], ["--workers", "1"], "after --text"),
        ([HEADER, *ROWS], ["--text", "name", "--descriptor", "gist"], "unknown descriptor 'gist': use tfidf"),
        ([HEADER, *ROWS], ["--text", "name", "--prompt", "query: "], "--prompt is for a sentence model"),
        ([HEADER], [], "has no rows"),
        ([["id", "name"], ["a", "x"], ["a", "y"]], ["--text", "name"], "line 3: the id 'a' is repeated"),
        ([["id", "name"], ["a", "x"], ["", "y"]], ["--text", "name"], "line 3: the id is empty"),
        ([["id", "name"], ["a", ""], ["b", "--"]], ["--text", "name"], "2 of 2 rows have no text"),
        ([["StockCode", *HEADER[1:]], *ROWS], [], "pass --id 'StockCode'"),
        ([["id", "name", "name"], ["a", "x", "y"]], ["--text", "name"], "same name"),
    ],
)
def test_bad_input_names_its_cause_and_writes_nothing(tmp_path, rows, options, message):
    done = describe(write(tmp_path / "t.csv", rows), tmp_path / "out", *options)
    assert (done.exit_code, message in done.stderr, (tmp_path / "out").exists()) == (2, True, False), done.output


def test_the_table_itself_is_never_replaced(tmp_path):
    before = write(tmp_path / "items.csv", [HEADER, *ROWS]).read_bytes()
    assert (describe(tmp_path / "items.csv", tmp_path).exit_code, (tmp_path / "items.csv").read_bytes()) == (2, before)

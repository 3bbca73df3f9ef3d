import json
import shutil
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

import mtl
from mtl.cli import main
from tests.rules.test_full_lists import ROWS, RULES, build


def call(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def test_rank_score_and_likeness_are_those_of_the_list(shop):
    index = build(shop, {}, embed={"method": "none"})[0]
    distances = np.linalg.norm(shop.features - shop.features[3], axis=1)
    nearest = np.argsort(distances).tolist()[:40]
    for rank, (other, score) in enumerate(index.query(shop.ids[3], 39), 1):
        found, row = index.explain(shop.ids[3], other), index.row(other)
        assert (found.rank, found.score, found.hidden_by) == (rank, score, [])
        assert found.content_rank == (nearest.index(row) if row in nearest else None)
        assert found.likeness[0].distance == pytest.approx(distances[row])
    assert "no, not in the first 39" in str(index.explain(shop.ids[3], shop.ids[distances.argmax()]))


def test_people_are_counted_once_and_never_below_min_users(shop):
    boards = [("ann", 1, 0, 1), ("ann", 2, 0, 1), ("bob", 3, 0, 1), ("cat", 4, 0), ("cat", 5, 1)]
    boards += [("ann", 6, 0, 2), ("ann", 7, 0, 2)]
    pins = pd.DataFrame([(user, board, shop.ids[row]) for user, board, *rows in boards for row in rows])
    pins.columns = ["user", "board", "item"]
    index = build(shop, {}, inputs={"pins": pins}, embed={"method": "none"})[0]
    several, one, none = (index.explain(shop.ids[0], shop.ids[other]) for other in (1, 2, 3))
    assert (several.people, several.people_with_both, several.boards) == (2, 3, None)
    assert several.parts()["pins"] == "2 people put them together, and 3 pinned both"
    assert (one.people, one.people_with_both, one.boards) == (None, None, None)
    assert one.parts()["pins"] == none.parts()["pins"] == "fewer than 2 people pinned both"
    index = build(shop, {}, inputs={"pins": pins[["board", "item"]]}, embed={"method": "none"})[0]
    assert index.explain(shop.ids[0], shop.ids[1]).parts()["pins"] == "together on 3 boards"


def test_it_names_every_rule_that_hides_a_pair(shop):
    index = build(shop, RULES["all"])[0]
    for other, rules in (405, ["eligible"]), (401, ["scope"]), (10, ["blocked"]), (1, ["scope", "group"]):
        found = index.explain(shop.ids[0], shop.ids[other])
        assert (found.hidden_by, found.rank) == (rules, None)
    index = build(shop, {"group": ROWS // 2})[0]
    best = index.query(shop.ids[0])[0][0]
    twin = index.explain(shop.ids[0], shop.ids[index.row(best) ^ 1])
    assert (twin.hidden_by, twin.shown_instead) == (["group"], best)


def test_the_command_and_its_bad_input(shop):
    index = build(shop, {"title": [f"Lamp \x1b[2J{row}" for row in ROWS]})[0]
    pair = shop.ids[0], index.query(shop.ids[0])[0][0]
    assert json.loads(call("explain", shop.output, *pair, "--json").stdout) == asdict(index.explain(*pair))
    text = call("explain", shop.output, *pair).output
    assert (text.count("Lamp"), "rank 1," in text, "\x1b" in text) == (2, True, False)
    for other, cause in ("nobody", "has no item 'nobody'"), (pair[0], "never listed under itself"):
        result = call("explain", shop.output, pair[0], other)
        assert (result.exit_code, cause in result.stderr) == (2, True)


def test_an_index_of_format_1_explains_and_takes_baskets(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "format" / "format-1.zip", tmp_path)
    for version in 1, 2:
        index = mtl.open_index(tmp_path / "index.zarr", version)
        found = [index.explain(index.ids[5], other) for other, _ in index.query(index.ids[5], 5)]
        assert [one.rank for one in found] == [1, 2, 3, 4, 5]
        assert all(one.people is None or one.people >= 2 for one in found)
        assert len(index.query(index.ids[:3], 5)) == 5


def test_to_arrow_is_the_export(shop):
    index = build(shop, RULES["scopes"])[0]
    call("export", shop.output, shop.folder / "lists.parquet", "--top", 10)
    assert index.to_arrow().equals(pq.read_table(shop.folder / "lists.parquet"))
    with pytest.raises(mtl.InputError, match="at least 1"):
        index.to_arrow(0)


def test_stored_lists_are_served_without_the_methods(shop):
    build(shop, RULES["few eligible"])
    code = "import sys, mtl; mtl.open_index(sys.argv[1]).query(sys.argv[2], 20); print('numba' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code, shop.output, shop.ids[0]], text=True) == "False\n"

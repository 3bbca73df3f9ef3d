import json

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

import mtl
from mtl.cli import main
from mtl.evaluation.measures import mean_average_precision
from mtl.evaluation.variant import scratch_stages
from mtl.evaluation.wording import SYSTEMS
from mtl.reporting import sweep
from tests.evaluation.simulated import blobs, build, themed_boards, write_csv

FEATURES, LABELS = blobs(120)
NAMES = ["<script>document.title='run'</script>", '"><img src=x>', "$\\frac{a$ &amp; {{ 1 }}", "long" * 5000]


def report(index, page, *options):
    result = CliRunner().invoke(main, ["report", index, "--output", str(page), *options], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return page


def select(browser, selector, value="node.textContent.trim()"):
    return browser.execute_script(f"return [...document.querySelectorAll(arguments[0])].map(node => {value})", selector)


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    """Labels, pins and images, every third of them missing."""
    folder = tmp_path_factory.mktemp("full")
    for row in range(len(LABELS)):
        if row % 3:
            Image.new("RGB", (300, 200), (60 * LABELS[row], 90, 200)).save(folder / f"{row}.png")
    rows = [
        (f"<b>{row}</b>", NAMES[label], f"{row}.png", NAMES[row % 4] * (row % 5 > 0))
        for row, label in enumerate(LABELS)
    ]
    pins = [(board, f"<b>{item}</b>") for board, item in themed_boards(LABELS, 60)]
    items = write_csv(folder / "items.csv", "id,label,image,title", rows)
    index = build(folder, FEATURES, pins=pins, items=items, embed={"method": "pca", "dimensions": 4})
    return mtl.open_index(index), report(index, folder / "report.html")


def test_the_page_shows_the_index_s_lists_and_measures(browser, full):
    index, page = full
    browser.get(page.as_uri())
    assert select(browser, ".tile b")[0] == f"{mean_average_precision(index.neighbors[:], LABELS):.1f}%"
    assert select(browser, ".tile span")[0] == "MAP at depth 120"
    assert {"Most improved", "Drawn at random", "By class", "By pins"} <= set(select(browser, "h3"))
    assert select(browser, "section", "node.id") == select(browser, "nav a", "node.hash.slice(1)")
    assert len(select(browser, "#graph img")) == len(select(browser, "#collection img")) == 2
    assert "neighbors" in select(browser, ".stages .name")
    cards = select(browser, "#changed .card", "[+node.title.match(/\\d+/)[0], node.classList.contains('hit')]")
    for query, *others in np.array(cards).reshape(-1, 21, 2):
        rows, hits = np.array(others).T
        assert rows[10:].tolist() == index.neighbors[query[0]][1:11].tolist()
        assert (hits == (LABELS[rows] == LABELS[query[0]])).all()


@pytest.fixture(scope="module")
def stocked(tmp_path_factory):
    """Three shelves, with labels as categories. Items under 10 never sold, and those of even number are sold out."""
    folder = tmp_path_factory.mktemp("stocked")
    rows = [(row, f"Thing {row}", row % 2, label) for row, label in enumerate(LABELS)]
    pins = [(board, item) for board, item in themed_boards(LABELS, 60) if item >= 10]
    items = write_csv(folder / "items.csv", "id,title,eligible,type", rows)
    shelves = {"shelf": ["related", "together", "similar"]}
    index = build(folder, FEATURES, pins=pins, items=items, columns={"category": "type"}, rerank=shelves)
    return mtl.open_index(index), report(index, folder / "report.html")


def test_the_first_screen_sets_each_shelf_beside_content_alone(browser, stocked):
    index, page = stocked
    browser.get(page.as_uri())
    shelves = mtl.evaluate(index).shelves
    assert select(browser, ".shelf", "node.id") == ["shelf-related", "shelf-together", "shelf-similar"]
    for name, shelf in shelves.items():
        for system in ("after", "content"):
            scores = filter(None, (shelf.systems[system][measure] for measure in shelf.measures))
            assert select(browser, f"#shelf-{name} .{system} .value") == [f"{score.mean:.1f}" for score in scores]
        assert select(browser, f"#shelf-{name} .entry .title") == [entry.title for entry in shelf.commonest]
    rivals = {name: system["own"] for name, system in shelves["related"].systems.items() if name != "after"}
    strongest = max(rivals, key=lambda name: rivals[name].mean)
    assert select(browser, "#shelf-related em")[0].endswith(SYSTEMS[strongest])
    assert "Switch needs pins with users and times" in select(browser, "#shelf-similar .basis")[0]
    assert select(browser, ".versus .content", "node.getBoundingClientRect().bottom")[0] < 700


def test_a_shop_s_examples_are_what_its_users_get(browser, stocked):
    index, page = stocked
    browser.get(page.as_uri())
    assert select(browser, "#shown h3")[::4] == ["Most pinned", "Never pinned, as a new item is"]
    assert select(browser, ".query figcaption")[0].startswith(f"{np.bincount(index.pins.item[:]).max()} pins")
    assert select(browser, ".side")[:4] == [*index.shelf_names, "content alone"]
    queries = [title.split()[1] for title in select(browser, ".query .title")]
    lists = select(browser, ".list", "[...node.querySelectorAll('.title')].map(one => one.textContent.slice(6))")
    assert (len(queries), len(lists)) == (10, 40)
    for place, shelf in enumerate(index.shelf_names):
        assert lists[place::4] == [[item for item, _ in index.on_shelf(shelf).query(query)] for query in queries]
    assert {int(item) % 2 for listed in lists for item in listed} == {1}
    marked = select(browser, ".query", "node.textContent.includes('Hidden: not eligible')")
    assert marked == [int(query) % 2 == 0 for query in queries]
    assert select(browser, ".why")[0] == index.explain(queries[0], lists[0][0]).reason


def test_one_shelf_can_be_reported(browser, stocked, tmp_path):
    browser.get(report(str(stocked[0].store.root), tmp_path / "report.html", "--shelf", "similar").as_uri())
    assert select(browser, ".shelf", "node.id") == ["shelf-similar"]
    assert set(select(browser, ".side")) == {"similar", "content alone"}


def test_examples_by_label_say_what_the_rules_hide(browser, tmp_path):
    rows = [(row, label, row % 3 > 0, row // 40) for row, label in enumerate(LABELS)]
    index = build(tmp_path, FEATURES, items=write_csv(tmp_path / "items.csv", "id,label,eligible,group", rows))
    browser.get(report(index, tmp_path / "report.html").as_uri())
    queries = select(browser, ".query .id")
    unmarked = "[...node.querySelectorAll('.card:not(:has(.hidden)) .id')].map(one => one.textContent)"
    lists = select(browser, ".list:last-child", unmarked)
    assert any(lists)
    for query, listed in zip(queries, lists, strict=True):
        assert all(int(item) % 3 and int(item) // 40 != int(query) // 40 for item in listed)
        assert len({int(item) // 40 for item in listed}) == len(listed)


def test_markup_is_text_and_nothing_is_fetched(browser, full):
    browser.get(full[1].as_uri())
    assert browser.title.endswith("/index.zarr: mtl report")
    assert set(select(browser, ".classes .name")) == {*NAMES[:3], "long" * 30 + "…"}
    assert all(text.startswith("<b>") for text in select(browser, ".card .id"))
    assert set(select(browser, ".card .title")) == {*NAMES[:3], "long" * 30 + "…"}
    assert not select(browser, "script, .card b")
    assert set(select(browser, "img", "node.src.startsWith('data:') && node.naturalWidth > 0")) == {True}
    assert select(browser, ".card img", "node.naturalWidth")[0] == 144
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
    assert "images could not be read" in select(browser, ".note")[0]


@pytest.mark.parametrize("width", [360, 820, 1400])
def test_the_page_never_scrolls_sideways(browser, full, stocked, width):
    metrics = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
    for _, page in (full, stocked):
        browser.get(page.as_uri())
        assert browser.execute_script("return innerWidth") == width
        assert select(browser, "html", "node.scrollWidth - node.clientWidth") == [0]


def test_features_alone_show_what_moved(browser, tmp_path):
    browser.get(report(build(tmp_path, FEATURES), tmp_path / "report.html").as_uri())
    before, after = (mtl.rerank(FEATURES, method=method)[0][:, 1:11] for method in ("none", "auto"))
    replaced = [len(set(new) - set(old)) for old, new in zip(before, after, strict=True)]
    assert select(browser, ".tile b")[1] == f"{10 * np.mean(replaced):.1f}%"
    assert select(browser, ".example", "node.querySelectorAll('.new').length")[0] == max(replaced)
    assert len(select(browser, "#collection img")) == 1


@pytest.mark.parametrize("count", [1, 2, 3])
def test_tiny_collections_get_a_report(tmp_path, count):
    index = build(tmp_path, FEATURES[:count], LABELS[:count], pins=[("board", item) for item in range(count)])
    assert f"MAP at depth {count}" in report(index, tmp_path / "report.html").read_text()


def test_items_without_content_do_not_break_the_report(tmp_path):
    features, labels = blobs(300, width=8)
    features[:40] = 0
    index = build(tmp_path, features, pins=themed_boards(labels), embed={"method": "pca", "dimensions": 8})
    assert "co-pin baseline" in report(index, tmp_path / "report.html").read_text()
    (tmp_path / "plain").mkdir()
    opened = mtl.open_index(build(tmp_path / "plain", features))
    with scratch_stages(opened) as stages:
        assert sweep.sweep_counts(opened, stages).items == 260


def test_the_graph_is_the_index_s_own_or_built_for_its_first_items(tmp_path, monkeypatch):
    monkeypatch.setattr(sweep, "MAX_ITEMS", 80)
    found = []
    for count, method in ((80, "correlation-graph"), (80, "auto"), (120, "auto")):
        index = mtl.open_index(build(tmp_path, FEATURES[:count], rerank={"method": method}))
        with scratch_stages(index) as stages:
            found.append(sweep.sweep_counts(index, stages))
    assert [(one.items, one.ranks_the_index) for one in found] == [(80, True), (80, False), (80, False)]
    assert found[0].counts == found[1].counts == found[2].counts
    assert found[0].thresholds[::129] == [0.35, 0.995]


def test_a_comparison_that_was_run_is_shown(browser, tmp_path):
    index = build(tmp_path, FEATURES, LABELS)
    (config := tmp_path / "c.toml").write_text('output="index.zarr"\ninput={features="features.npy",items="items.csv"}')
    result = json.loads(CliRunner().invoke(main, ["compare", str(config), "--splits", "2", "--json"]).stdout)
    browser.get(report(index, tmp_path / "report.html").as_uri())
    assert select(browser, "#comparison td:first-child") == list(result["methods"])
    assert select(browser, "#comparison td")[1].startswith(f"{result['methods']['raw']['linear']['accuracy']:.1f}")
    assert select(browser, "#comparison img", "node.naturalWidth > 0") == [True]

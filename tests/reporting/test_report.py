import json

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

import mtl
from mtl.cli import main
from mtl.evaluation.measures import mean_average_precision
from mtl.evaluation.variant import scratch_stages
from mtl.reporting import sweep
from tests.evaluation.simulated import blobs, build, themed_boards, write_csv

FEATURES, LABELS = blobs(120)
NAMES = ["<script>document.title='run'</script>", '"><img src=x>', "$\\frac{a$ &amp; {{ 1 }}", "long" * 5000]


def report(index, page):
    result = CliRunner().invoke(main, ["report", index, "--output", str(page)], catch_exceptions=False)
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


def test_the_first_screen_sets_the_index_beside_the_co_pin_baseline(browser, full):
    index, page = full
    browser.get(page.as_uri())
    systems = mtl.evaluate(index).pins.systems
    for name in ("after", "co_pins"):
        one = systems[name]
        expected = [f"{value:.1f}" for value in (one.recall.mean, one.tail.mean, one.new.mean, one.spread)]
        assert select(browser, f".versus .{name} .value") == expected
    assert select(browser, ".versus .co_pins", "node.getBoundingClientRect().bottom")[0] < 600


def test_a_shop_s_examples_are_what_its_users_get(browser, tmp_path):
    rows = [(row, f"Thing {row}", row % 2) for row in range(120)]
    pins = [(board, item) for board, item in themed_boards(LABELS, 60) if item >= 10]
    index = build(tmp_path, FEATURES, pins=pins, items=write_csv(tmp_path / "items.csv", "id,title,eligible", rows))
    browser.get(report(index, tmp_path / "report.html").as_uri())
    assert select(browser, "#shown h3")[::3] == ["Most pinned", "Never pinned, as a new item is"]
    counts = np.bincount([item for _, item in pins])
    assert select(browser, ".query figcaption")[0].startswith(f"{counts.max()} pins")
    examples = select(browser, ".example", "[...node.querySelectorAll('.title')].map(one => one.textContent)")
    assert len(examples) == 12
    for query, *others in examples:
        assert others[:10] == [f"Thing {item}" for item, _ in mtl.open_index(index).query(query.split()[1])]
    first = examples[0][0].split()[1], examples[0][1].split()[1]
    reasons = select(browser, ".why")
    assert (len(reasons), reasons[0]) == (120, mtl.open_index(index).explain(*first).reason)
    assert "together on" in reasons[0]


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
def test_the_page_never_scrolls_sideways(browser, full, width):
    metrics = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
    browser.get(full[1].as_uri())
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
    opened = mtl.open_index(build(tmp_path, features))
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

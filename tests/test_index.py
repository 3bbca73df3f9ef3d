import json

import numpy as np
import pytest
from click.testing import CliRunner

import mtl
from mtl.cli import main

APPROXIMATE = {"size": 40, "search": "approximate"}


@pytest.fixture
def index(shop):
    return mtl.open_index(mtl.run(shop.config(neighbors=APPROXIMATE))["output"])


@pytest.mark.parametrize(
    "key",
    [
        *(5, -1, slice(3, 400, 7), slice(9, 2), [4, 2, 4], (3, 2), (7, slice(1, 4)), (slice(None), 0), (..., -1)),
        *(
            (slice(5), slice(None, None, -2)),
            (slice(4), [3, 1]),
            ([1, 2], [3, 0]),
            (2, [0, 5]),
            np.arange(700) % 3 == 0,
        ),
    ],
    ids=lambda key: repr(key)[:30],
)
def test_lists_slice_like_arrays(index, key):
    for view in (index.neighbors, index.scores):
        np.testing.assert_array_equal(view[key], np.asarray(view)[key], strict=True)


def test_query_is_the_stored_list_without_the_item(shop, index):
    assert (index.ids, index.neighbors[:, 0].tolist()) == (shop.ids, list(range(700)))
    for row in (0, 350, 699):
        expected = [(shop.ids[j], score) for j, score in zip(index.neighbors[row], index.scores[row], strict=True)]
        assert index.query(shop.ids[row], top=5) == expected[1:6]
        assert index.query(shop.ids[row], top=1000) == expected[1:]
    for unknown in ("", "item-", "zebra"):
        with pytest.raises(KeyError, match="has no item"):
            index.query(unknown)


def test_only_eligible_items_and_one_of_a_group_are_shown(shop):
    eligible, groups = np.arange(700) % 3 > 0, [f"g{row % 90}" if row % 5 else "" for row in range(700)]
    shop.write_items(eligible=eligible, group=groups)
    index = mtl.open_index(mtl.run(shop.config())["output"])
    for row in range(0, 700, 11):
        expected, used = [], {groups[row]}
        for other in index.neighbors[row, 1:]:
            if eligible[other] and not (groups[other] and groups[other] in used):
                expected.append(shop.ids[other])
                used.add(groups[other])
        found = [item for item, _ in index.query(shop.ids[row], 25)]
        assert len(found) == 25
        assert found[: len(expected)] == expected[:25] or len(expected) < 20  # a shorter one is made anew
    found = index.search(shop.features[:20], top=10)[0]
    assert eligible[found].all()
    assert all(len(named := [groups[j] for j in row if groups[j]]) == len(set(named)) for row in found)


@pytest.mark.parametrize("method", ["auto", "correlation-graph", "none"])
@pytest.mark.parametrize("neighbors", [{"size": 40}, APPROXIMATE, {"size": 40, "metric": "cosine"}])
@pytest.mark.parametrize("descriptors", [1, 2])
def test_new_items_find_their_class_alone_or_in_a_batch(shop, method, neighbors, descriptors):
    shop.write_items(slice(660))
    config = shop.config(rerank={"method": method}, neighbors=neighbors, embed={"method": "none"})
    config["input"]["features"] = [config["input"]["features"]] * descriptors
    index = mtl.open_index(mtl.run(config)["output"])
    found, scores = index.search([shop.features[660:]] * descriptors, top=10)
    inside = (shop.labels[index.neighbors[:, 1:11]] == shop.labels[:660, None]).mean()
    assert (shop.labels[found] == shop.labels[660:, None]).mean() > inside - 0.1
    alone = index.search([shop.features[677:678]] * descriptors, top=10)
    np.testing.assert_array_equal(alone, (found[17:18], scores[17:18]))


def test_query_command_by_id_and_by_features(shop, index):
    def call(*arguments):
        return CliRunner().invoke(main, ["query", str(shop.output), *arguments])

    (answer,) = json.loads(call(shop.ids[3], "--top", "2", "--json").stdout)
    assert [(one["id"], one["score"]) for one in answer["neighbors"]] == index.query(shop.ids[3], 2)
    np.save(shop.folder / "new.npy", shop.features[:2])
    answers = json.loads(call("--features", str(shop.folder / "new.npy"), "--json").stdout)
    assert [one["id"] for one in answers[1]["neighbors"]] == [
        shop.ids[j] for j in index.search(shop.features[1:2])[0][0]
    ]
    np.save(shop.folder / "new.npy", shop.features[:2, :5])
    assert "5 values each" in call("--features", str(shop.folder / "new.npy")).stderr
    assert (call("nobody").exit_code, call().exit_code) == (2, 2)


def test_the_arrays_are_plain_zarr(shop, index):
    import zarr

    array = zarr.open_array(shop.output / index.lists.scores.path, mode="r")
    np.testing.assert_array_equal(array[:][index.order.positions[:]], index.scores)


def test_new_items_columns_are_matched_by_name(shop):
    def write(name, rows, columns):
        header = ",".join(f"column {column}" for column in columns)
        np.savetxt(shop.folder / name, shop.features[rows][:, columns], delimiter=",", header=header, comments="")
        return str(shop.folder / name)

    mtl.run({"output": shop.output, "input": {"features": write("all.csv", slice(None), range(12))}})
    reversed_columns, too_few = (
        CliRunner().invoke(main, ["query", str(shop.output), "--json", "--features", write("new.csv", [5], columns)])
        for columns in (range(11, -1, -1), range(11))
    )
    assert json.loads(reversed_columns.stdout)[0]["neighbors"][0]["id"] == "5"
    assert "no column 'column 11'" in too_few.stderr


def test_a_new_item_without_edges_keeps_its_plain_neighbours(shop):
    plain, graph = (
        mtl.open_index(mtl.run(shop.config(rerank={"method": method, "k": 1, "start": 0.9}))["output"])
        for method in ("none", "correlation-graph")
    )
    np.testing.assert_array_equal(graph.search(shop.features[:9] + 1)[0], plain.search(shop.features[:9] + 1)[0])

"""Distances, similarities and ranked lists."""

import numpy as np
import pytest
import zarr

from mtl.errors import InputError
from mtl.inputs import parts
from mtl.inputs.checks import checked_array

DISTANCES = np.random.default_rng(0).integers(1, 99, (300, 300)) * (1 - np.eye(300)) / 8
SAVE = {"m.npy": np.save, "m.txt": np.savetxt, "m.zarr": lambda name, data: zarr.create_array(name, data=data)}


@pytest.mark.parametrize("name", SAVE)
def test_an_asymmetric_matrix_is_used_as_given(name, collect, monkeypatch):
    monkeypatch.setattr(parts, "BATCH_VALUES", 7000)
    SAVE[name](name, DISTANCES)
    (space,) = collect(distances=name).spaces
    assert space.metric == "precomputed"
    np.testing.assert_array_equal(space.values, DISTANCES)


def test_similarities_become_distances_without_new_ties(collect):
    similarities = np.exp(-2 * DISTANCES).astype(np.float32)
    np.save("m.npy", similarities)
    for found in collect(similarities="m.npy").spaces[0].values, checked_array(similarities, "similarities"):
        np.testing.assert_array_equal(found.argsort(kind="stable"), DISTANCES.argsort(kind="stable"))
        assert not found.diagonal().any()


@pytest.mark.parametrize(
    ("kind", "matrix", "message"),
    [
        ("distances", 1 / (1 + DISTANCES), "look like similarities, not distances"),
        ("similarities", DISTANCES, "look like distances, not similarities"),
        ("distances", DISTANCES[1:], "299 rows of 300 values"),
        ("distances", np.where(np.arange(300)[:, None] == 280, np.nan, DISTANCES), "row 280: column 0 is NaN"),
        ("lists", np.array([[0, 1], [1, -2]]), "row 1: -2 is not a row number"),
        ("lists", np.array([[0, 1], [1, 0.5]]), "row 1: 0.5 is not a row number"),
        ("lists", np.array([[0, 1], [0, 0]]), "row 1: an item appears twice"),
    ],
)
def test_files_and_arrays_are_refused_alike(kind, matrix, message, collect):
    np.save("m.npy", matrix)
    with pytest.raises(InputError, match=f"m.npy.*{message}"):
        collect(**{kind: "m.npy"})
    with pytest.raises(InputError, match=message):
        checked_array(matrix, kind)


@pytest.mark.parametrize(
    ("names", "text"),
    [
        ("a b c d", "0 2 1 \n3 1 0 \n\n3 0 1 \n3 2 1 \n"),
        ("a b c d", "\ufeffa c b\r\nd b a\r\nd a b\r\nd\tc  b"),
        ("3 2 1 0", "0 2 1\n3 1 0\n3 0 1\n3 2 1\n"),
        ("3 2 1 0", "3 1 2\n0 2 3\n0 3 2\n0 1 2\n"),
    ],
)
def test_lists_by_number_or_name_start_with_the_item(names, text, write, collect):
    (space,) = collect(lists=write("lists.txt", text), items=write("list.txt", names.replace(" ", "\n"))).spaces
    assert (space.metric, space.values.tolist()) == ("lists", [[0, 2, 1], [1, 3, 0], [2, 3, 0], [3, 2, 1]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0 1 2\n\n1 0\n2 1 0\n", "line 3: has 2 entries, where other lines have 3"),
        ("0 1\n1 0 2\n2 1 0\n", "line 1: has 2 entries"),
        ("0 1 2\n1 0 2\n2 1 1\n", "line 3: an item appears twice, in places 2 and 3"),
        ("1 2\n2 1\n3 1\n", "line 3: 3 is not a row number from 0 to 2"),
        ("a b\nb z\nc a\n", "line 2: 'z' is not the id of an item"),
        ("a b\nb a\n", "has 2 rows, but .*list.txt has 3"),
    ],
)
def test_a_bad_list_names_its_line(text, message, write, collect):
    with pytest.raises(InputError, match=f"lists.txt.*{message}"):
        collect(lists=write("lists.txt", text), items=write("list.txt", "a\nb\nc\n"))


def test_ids_in_a_matrix_are_not_silently_dropped(write, collect):
    with pytest.raises(InputError, match="carries ids"):
        collect(distances=write("m.csv", ",b,a\nb,0,1\na,1,0\n"), items=write("items.csv", "id\na\nb\n"))

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from mtl.config import Cluster, Embed
from mtl.embedding.embed import embed
from mtl.embedding.fit import fit, wants_fit
from mtl.embedding.projection import Projection, project_rows
from mtl.embedding.sampling import sample_rows
from mtl.embedding.side import board_matrix, side
from mtl.errors import InputError
from mtl.model import Space
from mtl.runtime.runner import open_runner, thread_runner
from mtl.runtime.workspace import Workspace
from mtl.storage.folder import Folder
from mtl.storage.stage_store import StageStore
from tests.embedding.simulated import boards_following, hidden_classes, pins_from


@pytest.fixture
def work():
    with thread_runner() as runner:
        yield Workspace(runner)


def fitted(work, space, labels, pins, **settings):
    vectors = pins and side(work, pins, len(space.values), "clusters", 1.0, 0)
    return fit(work, space, labels, pins, vectors, Embed(**settings), 0, np.arange(len(space.values)))


@pytest.mark.parametrize("method", ["lfda-side", "lfda", "fda", "pca", "lpp", "lpp-side"])
def test_a_named_method_replaces_the_features_and_ignores_an_offset(work, method):
    x, labels = hidden_classes()
    x, pins = np.round(x * 64) / 64, boards_following(labels)
    spaces = [Space(x + offset, "manhattan") for offset in (0, 10_000)]
    plain, moved = (embed(work, each, fitted(work, each, labels, pins, method=method)) for each in spaces)
    assert plain.metric == "euclidean" and plain.values.shape[1] <= 16
    np.testing.assert_allclose(moved.values, plain.values, atol=1e-5 * np.abs(plain.values).max())


def test_missing_inputs_are_named(work):
    space = Space(hidden_classes(12)[0], "euclidean")
    with pytest.raises(InputError, match="needs labels"):
        fitted(work, space, None, None, method="fda")
    with pytest.raises(InputError, match="needs pins"):
        fitted(work, space, None, None, method="lpp-side")
    with pytest.raises(InputError, match=r"needs input\.features"):
        wants_fit(Embed(method="pca"), Space(np.zeros((3, 3)), "precomputed"), None)


def test_joined_cosine_rows_keep_cosine_distances():
    x = np.vstack([hidden_classes(20)[0], np.zeros(16, np.float32)])
    rows = project_rows(Projection("cosine", "fda", np.zeros((1, 16)), np.zeros(16), joined=True), x)
    expected = np.nan_to_num(cdist(x, x[:20], "cosine"), nan=1)
    np.testing.assert_allclose(cdist(rows, rows[:20], "sqeuclidean") / 2, expected, atol=1e-6)


def test_a_sample_of_a_large_collection_keeps_classmates_and_board_mates():
    rng = np.random.default_rng(0)
    labels, boards = rng.permutation(90_000) // 3, rng.permutation(90_000) // 5
    rows = sample_rows(90_000, 3000, labels, board_matrix(pins_from(np.arange(90_000), boards), 90_000), 0)
    assert len(np.unique(rows)) == 3000
    for groups in (labels[rows], boards[rows]):
        assert (np.bincount(groups)[groups] > 1).mean() > 0.45


def test_threads_and_processes_store_the_same_bits(tmp_path):
    rng = np.random.default_rng(0)
    labels = np.arange(9000) % 5
    x, pins = rng.normal(size=(9000, 500)).astype(np.float32), boards_following(labels, size=300)
    found = []
    for name, cluster in (("threads", Cluster()), ("processes", Cluster(workers=1))):
        with open_runner(cluster) as runner:
            run = StageStore(runner, Folder.at(tmp_path / name))
            space, vectors = run("keep", stored, x), run("side", side, pins, 9000, "boards", 1.0, 0)
            projection = run(
                "fit",
                fit,
                space,
                labels,
                pins,
                vectors,
                Embed(method="lfda-side", eta=1, dimensions=4),
                0,
                np.arange(9000),
            )
            found.append((projection.components[:], run("embed", embed, space, projection).values[:]))
    for mine, theirs in zip(*found, strict=True):
        np.testing.assert_array_equal(mine, theirs)


def stored(work, x) -> Space:
    return Space(x, "euclidean")

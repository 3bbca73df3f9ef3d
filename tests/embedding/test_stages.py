import numpy as np
import pytest
from scipy.spatial.distance import cdist

from mtl.config import Cluster, Embed
from mtl.embedding.embed import embed
from mtl.embedding.fit import check_fit, fit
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

SCIPY_NAMES = {"euclidean": "euclidean", "cosine": "cosine", "manhattan": "cityblock"}


@pytest.fixture
def work():
    with thread_runner() as runner:
        yield Workspace(runner)


def fitted(work, space, labels, pins, **settings):
    vectors = pins and side(work, pins, len(space.values), "clusters", 1.0, 0)
    return fit(work, space, labels, pins, vectors, Embed(**settings), 0)


def precision(space, labels):
    lists = cdist(space.values, space.values, SCIPY_NAMES[space.metric]).argsort(axis=1)[:, 1:11]
    return (labels[lists] == labels[:, None]).mean()


@pytest.mark.parametrize("metric", list(SCIPY_NAMES))
@pytest.mark.parametrize("labelled", [True, False])
def test_auto_embeds_where_noise_hides_the_classes(work, metric, labelled):
    x, labels = hidden_classes()
    space, some = Space(x, metric), np.where(np.arange(600) < 300, labels, -1)
    projection = fitted(work, space, some if labelled else None, boards_following(labels))
    embedded = embed(work, space, projection)
    assert projection.method == ("lfda-side" if labelled else "lpp-side")
    assert precision(embedded, labels) > precision(space, labels) + 0.25
    np.testing.assert_array_equal(project_rows(projection, x[7:8]), embedded.values[7:8])


@pytest.mark.parametrize("seed", range(3))
def test_auto_keeps_fine_neighbours_that_coarse_labels_would_scatter(work, seed):
    rng = np.random.default_rng(seed)
    fine = np.arange(900) % 60
    space, coarse = Space(rng.normal(size=(60, 30))[fine] + 1.1 * rng.normal(size=(900, 30)), "euclidean"), fine % 6
    pins, before = boards_following(coarse), precision(space, fine)
    named, auto = (fitted(work, space, coarse, pins, method=method) for method in ("fda", "auto"))
    assert precision(embed(work, space, named), fine) < before - 0.1
    assert precision(embed(work, space, auto), fine) > before - 0.01


def test_auto_is_none_without_pins_or_evidence(work):
    x, labels = hidden_classes()
    space, shuffled = Space(x, "euclidean"), np.random.default_rng(0).permutation(labels)
    assert embed(work, space, fitted(work, space, labels, None)) is space
    assert fitted(work, space, shuffled, boards_following(shuffled)).components is None


def test_auto_does_not_follow_labels_at_the_cost_of_boards(work):
    x, labels = hidden_classes()
    tastes = np.argsort(np.argsort(x[:, 4])) // 100
    x[:, 4] *= 10
    space, pins = Space(x, "euclidean"), boards_following(tastes)
    named, auto = (embed(work, space, fitted(work, space, labels, pins, method=method)) for method in ("fda", "auto"))
    assert precision(auto, tastes) > precision(space, tastes) - 0.01 > precision(named, tastes) + 0.3


@pytest.mark.parametrize("n", [1, 2, 3, 7])
@pytest.mark.parametrize("classes", [1, 2, 7])
@pytest.mark.parametrize("spread", [0, 1])
def test_auto_survives_tiny_and_constant_collections(work, n, classes, spread):
    space = Space(spread * hidden_classes(n)[0], "cosine")
    assert fitted(work, space, np.arange(n) % classes, pins_from([0, n - 1], [0, 0])).components is None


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
        fitted(work, Space(np.zeros((3, 3)), "precomputed"), None, None, method="pca")


def test_joined_cosine_rows_keep_cosine_distances():
    x = np.vstack([hidden_classes(20)[0], np.zeros(16, np.float32)])
    rows = project_rows(Projection("cosine", "fda", np.zeros((1, 16)), np.zeros(16), joined=True), x)
    expected = np.nan_to_num(cdist(x, x[:20], "cosine"), nan=1)
    np.testing.assert_allclose(cdist(rows, rows[:20], "sqeuclidean") / 2, expected, atol=1e-6)


@pytest.mark.parametrize("method", ["auto", "lfda-side"])
def test_a_refit_is_asked_for_only_after_drift(work, method):
    x, labels = hidden_classes()
    space, settings = Space(x, "euclidean"), Embed(method=method)
    previous = fitted(work, space, labels, boards_following(labels), method=method)
    assert not check_fit(work, previous, space, labels, boards_following(labels, seed=1), settings, 0).refit
    drifted = Space(np.ascontiguousarray(x[:, ::-1]), "euclidean")
    assert check_fit(work, previous, drifted, labels, boards_following(labels), settings, 0).refit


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
                "fit", fit, space, labels, pins, vectors, Embed(method="lfda-side", eta=1, dimensions=4), 0
            )
            found.append((projection.components[:], run("embed", embed, space, projection).values[:]))
    for mine, theirs in zip(*found, strict=True):
        np.testing.assert_array_equal(mine, theirs)


def stored(work, x) -> Space:
    return Space(x, "euclidean")

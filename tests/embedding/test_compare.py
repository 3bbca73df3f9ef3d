import json

import numpy as np
import pytest
from click.testing import CliRunner
from scipy.sparse import csr_array
from scipy.stats import ttest_rel
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsClassifier

from mtl.cli.compare import compare as command
from mtl.config import Embed
from mtl.errors import InputError
from mtl.evaluation.classifiers import GAMMA, by_least_squares, by_neighbors
from mtl.evaluation.compare import compare
from mtl.evaluation.compare_wording import ATTACHMENT
from mtl.model import Space
from mtl.runtime.runner import thread_runner
from mtl.storage.versions import IndexStore
from tests.embedding import literal
from tests.embedding.simulated import boards_following, hidden_classes


def compared(x, labels, pins, **options):
    with thread_runner() as runner:
        return compare(Space(x, "euclidean"), labels, pins, Embed(dimensions=4), runner, **options)


@pytest.fixture(scope="module")
def result():
    x, labels = hidden_classes()
    return compared(x, labels, boards_following(labels), splits=3)


def test_supervised_methods_find_classes_that_noise_hides(result):
    cells = {method: each.get("25-NN") for method, each in result["methods"].items()}
    for method in ("fda", "lfda-side (users)", "lfda-side (boards)", "lfda-side (clusters)"):
        assert cells[method]["accuracy"] > 90 > 45 > cells["pca"]["accuracy"]
    expected = ttest_rel(cells[result["reference"]]["splits"], cells["raw"]["splits"], alternative="greater")
    assert cells["raw"]["p_below_reference"] == pytest.approx(expected.pvalue)
    curve = dict(zip(result["curves"]["dimensions"], result["curves"]["accuracy"]["fda"], strict=True))
    assert curve[1] < curve[4] == pytest.approx(cells["fda"]["accuracy"], abs=0.2)


def test_shuffled_labels_give_chance(result):
    shuffled = [cell["shuffled"] for cells in result["methods"].values() for cell in cells.values()]
    assert result["chance"] == pytest.approx(100 / 6)
    assert shuffled == pytest.approx([100 / 6] * len(shuffled), abs=5)


def test_wide_noise_gives_chance_too():
    """With more columns than items, any leak of test labels into a method would score near 100."""
    rng = np.random.default_rng(0)
    found = compared(rng.normal(size=(120, 300)), np.arange(120) % 2, None, splits=3)
    assert max(cell["accuracy"] for cells in found["methods"].values() for cell in cells.values()) < 65


def test_classifiers_agree_with_independent_ones():
    x, labels = hidden_classes(300, classes=2)
    x, known = x.astype(float), labels[:150]
    for manhattan in (False, True):
        expected = KNeighborsClassifier(15, p=2 - manhattan).fit(x[:150], known).predict(x[150:])
        np.testing.assert_array_equal(by_neighbors(x[:150], known, x[150:], (15, 25), manhattan)[0], expected)
    known = np.random.default_rng(0).choice(3, 150, p=[0.4, 0.35, 0.25])
    targets = np.eye(3)[known]
    expected = LinearRegression().fit(x[:150], targets).predict(x[150:]).argmax(axis=1)
    np.testing.assert_array_equal(by_least_squares(x[:150], known, x[150:]), expected)

    # The graph's penalty as one more equation for each pair.
    side, padded = np.eye(5)[np.arange(150) % 5], np.column_stack([x, np.ones(300)])
    pairs = np.sqrt(GAMMA * literal.side_affinity(side))[:, :, None] * (padded[:150, None] - padded[None, :150])
    equations = np.vstack([padded[:150], pairs.reshape(150**2, -1)])
    weights = np.linalg.lstsq(equations, np.vstack([targets, np.zeros((150**2, 3))]))[0]
    found = by_least_squares(x[:150], known, x[150:], csr_array(side))
    np.testing.assert_array_equal(found, (padded[150:] @ weights).argmax(axis=1))
    assert (found != expected).any()


def test_labels_are_required():
    x, labels = hidden_classes(30)
    with pytest.raises(InputError, match="needs a label"):
        compared(x, None, None)
    with pytest.raises(InputError, match="only one class"):
        compared(x, 0 * labels, None)


def test_command_prints_and_keeps_the_result(tmp_path):
    x, labels = hidden_classes(60)
    np.save(tmp_path / "x.npy", x)
    (tmp_path / "items.csv").write_text("id,label\n" + "".join(f"i{row},{c}\n" for row, c in enumerate(labels)))
    (tmp_path / "pins.csv").write_text("item,board\n" + "".join(f"i{row},b{row % 12}\n" for row in range(50)))
    config = tmp_path / "job.toml"
    config.write_text('output = "index"\n[input]\nfeatures = "x.npy"\nitems = "items.csv"\npins = "pins.csv"\n')
    arguments = [str(config), "--splits", "2"]
    printed = json.loads(CliRunner().invoke(command, [*arguments, "--json"], catch_exceptions=False).stdout)
    assert printed == IndexStore.open(tmp_path / "index").attachment(ATTACHMENT)["result"]
    text = CliRunner().invoke(command, arguments, catch_exceptions=False).stdout
    row = next(line for line in text.splitlines() if line.startswith("lfda-side (clusters)"))
    assert f"{printed['methods']['lfda-side (clusters)']['linear']['accuracy']:.1f} ±" in row

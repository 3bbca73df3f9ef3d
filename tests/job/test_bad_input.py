import json

import numpy as np
import pytest
from click.testing import CliRunner
from scipy.sparse import csr_array

import mtl
from mtl.cli import main
from mtl.config import load
from mtl.job import upkeep


def refused(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)))
    assert result.exit_code == 2, result.output
    assert "neighbors: done" not in result.stderr
    return result.stderr


@pytest.mark.parametrize(("value", "cause"), [(np.nan, "NaN"), (-np.inf, "infinite")])
def test_a_bad_value_names_file_row_and_cause(shop, value, cause):
    shop.features[612, 3] = value
    shop.write_items()
    assert all(part in refused("run", shop.config_file()) for part in ("features.npy", "612", cause))
    assert not shop.output.exists()


def test_row_counts_that_differ_and_repeated_ids(shop):
    np.save(shop.folder / "features.npy", shop.features[1:])
    assert all(part in refused("run", shop.config_file()) for part in ("features.npy", "699", "items.csv", "700"))
    shop.ids[40] = shop.ids[7]
    shop.write_items()
    assert all(part in refused("run", shop.config_file()) for part in ("items.csv", shop.ids[7], "42"))


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("rerank.methd=none", "rerank: unknown key 'methd'; did you mean 'method'?"),
        ("colour.red=1", "unknown key 'colour'"),
        ("rerank.k=0", "rerank.k: Input should be greater than or equal to 1"),
        ("rerank.k=1000000", "rerank.k: Input should be less than or equal to 1000"),
        ("neighbors.size=1000000000", "neighbors.size: Input should be less than or equal to 20000"),
        ("rerank.step=0.000001", "650,000 thresholds, and the limit is 10,000"),
        ("embed.eta=nan", "embed.eta"),
        ("neighbors.metric=['cosine','cosine']", "2 metrics for 1"),
        ("cluster.memory=1MB", "at least 600MB"),
        ("seed", "expected KEY=VALUE"),
    ],
)
def test_bad_settings(shop, assignment, message):
    assert message in refused("run", shop.config_file(), "--set", assignment)


@pytest.mark.parametrize(
    ("header", "name", "message"),
    [("a,b,product_id", "id", "'product_id' looks like an id"), ("a,b,sku", "skew", "has no column 'skew'")],
)
def test_an_id_never_passes_for_a_feature(tmp_path, header, name, message):
    (tmp_path / "f.csv").write_text(f"{header}\n0.5,1,100\n2,1,101\n")
    arguments = ["--features", tmp_path / "f.csv", "--output", tmp_path / "out", f"--set=input.columns.id={name}"]
    assert message in refused("run", *arguments)


def test_a_bad_or_missing_config_file(tmp_path):
    assert "config.toml: No such file" in refused("run", tmp_path / "config.toml")
    (tmp_path / "config.toml").write_text('output = "a"\nseed = = 3')
    assert "line 2" in refused("run", tmp_path / "config.toml")


@pytest.mark.parametrize("name", ["index.zarr", "index.zarr/notes.txt", "index.zarr/zarr.json", "index.zarr/.hidden"])
def test_an_output_that_holds_something_else_is_left_alone(shop, name):
    (shop.folder / name).parent.mkdir(exist_ok=True)
    (shop.folder / name).write_text('{"zarr_format": 3}')
    config, before = shop.config_file(), sorted(shop.folder.rglob("*"))
    for arguments in (["run", config], ["prune", shop.output]):
        assert "not an mtl index" in refused(*arguments)
    assert (sorted(shop.folder.rglob("*")), (shop.folder / name).read_text()) == (before, '{"zarr_format": 3}')


def test_a_flag_beats_set_which_beats_the_file(tmp_path, monkeypatch):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub" / "c.toml").write_text('output = "a"\ninput.features = "f.npy"\ncluster.workers = 2')
    monkeypatch.chdir(tmp_path)
    config = load("sub/c.toml", {"output": "b", "cluster.scheduler": "tcp://127.0.0.1:1"})
    assert (config.output, config.input.features) == (str(tmp_path / "b"), (str(tmp_path / "sub" / "f.npy"),))
    assert config.cluster.workers is None
    np.save("sub/f.npy", np.eye(3))
    CliRunner().invoke(main, ["run", "--features", "sub/f.npy", "--output", "flag", "--set", "output=set"])
    assert ((tmp_path / "flag").exists(), (tmp_path / "set").exists()) == (True, False)


@pytest.mark.parametrize(
    ("data", "settings", "message"),
    [
        ([[1.0, np.nan]], {}, "row 0"),
        (np.eye(3), {"metric": "hamming"}, "not one of"),
        (np.eye(3), {"kk": 3}, "unknown key 'kk'"),
        (np.eye(3), {"metirc": "cosine"}, "did you mean 'metric'"),
        (csr_array(np.eye(3)), {}, "is a sparse matrix"),
        ([np.eye(3), np.eye(4)], {}, "has 4 rows"),
        (np.eye(5), {"metric": "precomputed"}, "similarities"),
        (-np.eye(5), {"metric": "precomputed"}, "row 0: column 0 is -1, and a distance cannot be negative"),
    ],
)
def test_rerank_refuses_bad_arguments(data, settings, message):
    with pytest.raises(ValueError, match=message):
        mtl.rerank(data, **settings)


def test_a_dry_run_estimates_the_job_and_writes_nothing(shop):
    config = shop.config_file(rerank={"method": "correlation-graph"})
    plan = json.loads(CliRunner().invoke(main, ["run", config, "--dry-run", "--json"]).stdout)
    assert "components" in CliRunner().invoke(main, ["run", config, "--dry-run"]).stdout
    assert not shop.output.exists()
    ran = mtl.run(config)
    assert [stage["name"] for stage in plan["stages"]] == [stage["name"] for stage in ran["stages"][:-1]]
    assert plan["disk"] == pytest.approx(upkeep.status(ran["output"])["bytes"], rel=0.5)


@pytest.mark.parametrize("dry_run", [[], ["--dry-run"]])
@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        (["cluster.memory=700MB", "neighbors.size=1", "rerank.method=none"], "raise cluster.memory"),
        (["neighbors.size=20000"], "make room"),
    ],
)
def test_a_job_that_cannot_fit_is_refused_at_once(tmp_path, settings, advice, dry_run):
    np.lib.format.open_memmap(tmp_path / "huge.npy", "w+", np.int8, (10**7, 1))  # a sparse file
    arguments = ["--features", tmp_path / "huge.npy", "--output", tmp_path / "out", *(f"--set={s}" for s in settings)]
    message = refused("run", *arguments, *dry_run)
    assert (advice in message, "ingest: done" in message, (tmp_path / "out").exists()) == (True, False, False)

"""What `--dry-run` learns from the tables."""

import numpy as np
import pandas as pd
import pytest

import mtl
from mtl.config import load
from mtl.errors import InputError
from mtl.inputs import survey
from mtl.job import upkeep
from mtl.job.plan import dry_run

RANDOM = np.random.default_rng(0)
PINS = pd.DataFrame({"item": RANDOM.integers(50, size=60_000), "user": RANDOM.integers(10**9, size=60_000)})


@pytest.fixture
def plan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", np.eye(50))
    return lambda **given: dry_run(load({"output": "index", "input": {"features": "x.npy", **given}}))


@pytest.mark.parametrize("name", ["p.csv", "p.csv.gz", "p.jsonl", "p.parquet", "p.arrow"])
def test_pins_are_counted_in_any_format(name, plan, monkeypatch):
    if name == "p.jsonl":
        PINS.to_json(name, orient="records", lines=True)
    elif "csv" in name:
        PINS.to_csv(name, index=False)
    else:
        (PINS.to_parquet if name == "p.parquet" else PINS.to_feather)(name)
    assert plan(pins=name)["pins"] == plan(pins=PINS)["pins"] == len(PINS)
    monkeypatch.setattr(survey, "SAMPLE_BYTES", 400_000)
    assert plan(pins=name)["pins"] == pytest.approx(len(PINS), rel=0.25)


def test_many_files_are_counted_from_a_sample(plan):
    PINS.assign(day=PINS.item % 30).to_parquet("days", partition_cols=["day"])
    assert plan(pins="days")["pins"] == pytest.approx(len(PINS), rel=0.05)


def test_the_columns_of_every_file_are_checked(plan, tmp_path):
    PINS[:5].to_csv("1.csv", index=False)
    PINS[:5].rename(columns={"user": "visitor"}).to_csv("2.csv", index=False)
    for given, message in [
        ({"pins": "*.csv"}, r"2\.csv: has no column 'board' or 'user'"),
        ({"pins": "1.csv", "window_days": 9}, "has no column 'time'"),
        ({"items": "1.csv"}, "has no column 'id'"),
        ({"blocked": "1.csv"}, "has no column 'neighbor'"),
        ({"featured": "1.csv"}, "has no column 'neighbor'"),
        ({"columns": {"category": "kind"}}, "input.items is not set"),
    ]:
        with pytest.raises(InputError, match=message):
            plan(**given)
    assert not (tmp_path / "index").exists()


def test_the_default_jobs_disk_is_foreseen(shop):
    shop.write_items(eligible=np.arange(700) % 2)
    config = shop.config(embed={})
    planned, ran = dry_run(load(config)), mtl.run(config)
    assert {stage["name"] for stage in ran["stages"][:-1]} <= {stage["name"] for stage in planned["stages"]}
    assert planned["disk"] == pytest.approx(upkeep.status(ran["output"])["bytes"], rel=0.3)

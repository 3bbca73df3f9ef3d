"""The benchmark of whole shelves, on the demo's simulated grocer."""

import io

import pandas as pd
from click.testing import CliRunner

from benchmarks.shelves import main
from mtl.cli.sample_shop import tables


def test_the_benchmark_prints_the_peers_the_shelves_and_lists_to_read(tmp_path):
    items, pins = (pd.read_csv(io.StringIO("\n".join(lines))) for lines in tables().values())
    folder = tmp_path / "grocer"
    folder.mkdir()
    items.assign(text=items["title"]).to_csv(folder / "items.csv.gz", index=False)
    pins.assign(time=pd.to_datetime(pins["time"])).to_parquet(folder / "pins.parquet")
    printed = CliRunner().invoke(main, ["--data", str(tmp_path), "--read", "5"], catch_exceptions=False).stdout

    header, *rows = (line.strip("| ").split(" | ") for line in printed.splitlines() if line.startswith("| "))
    table = pd.DataFrame(rows, columns=header).set_index("grocer").astype(float)
    assert len(table) == 4 + 2 * 3
    assert table.loc["the category's best-sellers", "same kind"] == 100
    assert table.loc["counts", "complements"] > table.loc["content", "complements"]
    assert table.loc["mtl `together`, with `category`", "complements"] > table.loc["content", "complements"]
    assert printed.count("\n- **") == 5 * 2 * 3

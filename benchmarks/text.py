"""Speed of `mtl describe --text` on simulated catalogues. Exits 1 if a target is missed.

python -m benchmarks.text [--rows N]... [--model NAME]
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from benchmarks.speed.measure import Row, command, mtl, within

WORDS, VOCABULARY = 30, 200_000
# What users would write themselves.
PEER = """
import sys, numpy, pyarrow.csv
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
texts = pyarrow.csv.read_csv(sys.argv[1])["text"].to_pylist()
counts = TfidfVectorizer(sublinear_tf=True, dtype=numpy.float32).fit_transform(texts)
numpy.save(sys.argv[2], TruncatedSVD(384, n_iter=2).fit_transform(counts))
"""
PEER_ROWS = 100_000  # beyond this it needs many gigabytes


def write_catalogue(path: Path, rows: int) -> None:
    """Words follow Zipf's law. A longer catalogue begins with the shorter one."""
    numbers = np.random.default_rng(0).zipf(1.2, rows * WORDS) % VOCABULARY
    words = pa.array([f"w{number:x}" for number in range(VOCABULARY)]).take(numbers)
    texts = pc.binary_join(pa.ListArray.from_arrays(np.arange(rows + 1) * WORDS, words), " ")
    pyarrow.csv.write_csv(pa.table({"id": [f"item-{row}" for row in range(rows)], "text": texts}), path)


def measure(folder: Path, rows: int, descriptor: str) -> list[Row]:
    table, work = folder / "catalogue.csv", f"{descriptor}, {rows:,} rows of {WORDS} words"
    arguments = ("describe", table, "--text", "text", "--descriptor", descriptor, "--output", folder / "out")
    write_catalogue(table, rows)
    first = mtl(*arguments)
    found = [Row(work, str(first))]
    if descriptor == "tfidf" and rows <= PEER_ROWS:
        peer = command(sys.executable, "-c", PEER, table, folder / "peer.npy")
        found.append(within("... against a script", first.seconds, "scikit-learn's TF-IDF and SVD", peer.seconds, 1))
    write_catalogue(table, rows + rows // 100)
    return [*found, Row("... again, with 1% more rows", str(mtl(*arguments)))]


@click.command(help=__doc__)
@click.option("--rows", "sizes", type=int, multiple=True, default=(5_000, 1_000_000))
@click.option("--model", help="Also time this sentence model, at the first size.")
def main(sizes: tuple[int, ...], model: str | None) -> None:
    met = True
    for rows, descriptor in [(size, "tfidf") for size in sizes] + ([(sizes[0], model)] if model else []):
        with TemporaryDirectory() as folder:
            for row in measure(Path(folder), rows, descriptor):
                print(row, flush=True)
                met &= row.met
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()

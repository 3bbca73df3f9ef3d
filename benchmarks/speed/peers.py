"""Runs the peers: UDLF's program, and plain faiss IVF."""

import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import faiss
import numpy as np
from scipy.spatial.distance import cdist

from benchmarks.speed.measure import command, timed
from mtl.model import Array

LIST_SIZE = 200


def udlf(program: Path, features: Array, methods: list[str]) -> dict[str, tuple[float, float]]:
    """Each method's own reported seconds, and those of its whole run from a text matrix to ranked lists."""
    times = {}
    with TemporaryDirectory() as name:
        folder, count = Path(name), len(features)
        np.savetxt(folder / "input.txt", cdist(features, features), fmt="%.6f")
        (folder / "list.txt").write_text("".join(f"{row}\n" for row in range(count)))
        for method in methods:
            settings = (program.parent / "config.ini").read_text()  # its defaults
            changes = {"UDL_METHOD": method, "SIZE_DATASET": count, "INPUT_FILE_FORMAT": "MATRIX"}
            changes |= {"OUTPUT_FILE_FORMAT": "RK", "OUTPUT_RK_FORMAT": "NUM", "EFFECTIVENESS_EVAL": "FALSE"}
            for key, value in changes.items():
                settings = re.sub(rf"^{key}\s*=\s*\S+", f"{key} = {value}", settings, flags=re.MULTILINE)
            (folder / "config.ini").write_text(settings)
            whole = command(program.resolve(), "config.ini", folder=folder).seconds
            [reported] = re.findall(r"Algorithm Execution: ([\d.]+)", (folder / "log.txt").read_text())
            times[method] = float(reported), whole
    return times


def faiss_ivf(features: Array, recall: float, share: float = 1.0) -> tuple[float, str]:
    """Seconds to train, add and find every item's neighbours with the fewest probes that reach `recall`.

    Choosing the probes is not counted. With `share` below 1, that share of the searches is timed and scaled up.
    """
    count, width = features.shape
    sample = features[np.random.default_rng(0).choice(count, 1000, replace=False)]
    truth = faiss.knn(sample, features, LIST_SIZE)[1]
    index: Any = faiss.index_factory(width, f"IVF{2 ** round(np.log2(2 * count**0.5))},Flat")
    _, building = timed(lambda: (index.train(features), index.add(features)))
    for probes in range(1, index.nlist + 1):
        index.nprobe = probes
        found = index.search(sample, LIST_SIZE)[1]
        if (reached := np.mean([np.isin(a, b).mean() for a, b in zip(truth, found, strict=True)])) >= recall:
            break
    blocks = np.array_split(features[: int(share * count)], 20)
    _, searching = timed(lambda: [len(index.search(block, LIST_SIZE)[1]) for block in blocks])
    return building + searching / share, f"faiss IVF ({index.nprobe} of {index.nlist} cells, recall {reached:.3f})"

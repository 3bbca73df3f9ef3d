"""How a new version differs from the live one."""

from typing import Any

import numpy as np

from mtl.errors import DamagedIndexError, InputError
from mtl.index import Index, UnknownItemError
from mtl.storage.versions import Manifest, input_hashes

LEAST_SHARE_KEPT = 2 / 3
SAMPLE_RUNS, RUN_ITEMS, TOP = 16, 16, 10


def refuse_collapse(live: Manifest, counts: dict[str, int], inputs: dict[str, list[dict[str, Any]]]) -> None:
    """Refuse far fewer items or pins than are live. A file that is no longer configured was dropped on purpose."""
    counted = {"items": next(iter(inputs.values())), "item_rows": inputs.get("items"), "pins": inputs.get("pins")}
    for kind, files in counted.items():
        if files and counts[kind] < LEAST_SHARE_KEPT * live["counts"][kind]:
            raise InputError(
                f"{files[0]['path']}: gives {counts[kind]:,} {kind.replace('_', ' ')}, and the live version has "
                f"{live['counts'][kind]:,}. It stays live; if the drop is meant, pass --allow-shrink"
            )


def changed_inputs_and_settings(old: Manifest, new: Manifest) -> list[str]:
    """Dotted names: `input.pins` where that content differs, `rerank.k` where that setting does."""
    before, after = _flat(old), _flat(new)
    return sorted(key for key in before.keys() | after.keys() if before.get(key) != after.get(key))


def top_ten_change(old: Index, new: Index) -> float | None:
    """The share of top-ten entries that are new, on a sample of the items that both versions hold."""
    count, shares = len(new), []
    # Runs of stored positions touch few chunks.
    starts = np.random.default_rng(0).integers(count, size=SAMPLE_RUNS)
    for row in new.order.rows.take(np.unique((starts[:, None] + np.arange(RUN_ITEMS)) % count), axis=0).tolist():
        item = new.catalogue.ids[row]
        try:
            before, after = ({name for name, _ in index.query(item, TOP)} for index in (old, new))
        except UnknownItemError:
            continue
        except DamagedIndexError:
            return None
        shares.append(len(after - before) / max(1, len(after)))
    return float(np.mean(shares)) if shares else None


def _flat(manifest: Manifest) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, section in manifest["settings"].items():
        flat |= (
            {f"{name}.{key}": value for key, value in section.items()} if isinstance(section, dict) else {name: section}
        )
    return flat | input_hashes(manifest["inputs"])

"""Checks that a cluster's workers see the index and the inputs that this machine sees."""

import time
from functools import partial
from typing import TYPE_CHECKING

from mtl.config import Input
from mtl.errors import MtlError, redact
from mtl.inputs.collection import descriptor_shapes, only_files
from mtl.storage.versions import IndexStore

if TYPE_CHECKING:
    from distributed import Client


def check_workers_see(client: "Client", store: IndexStore, given: Input) -> None:
    token = time.time_ns()  # fresh, since a worker may have an index of its own at the same path
    store.attach("probe", token)
    for worker, answer in client.run(partial(_probe, store, token, only_files(given)), on_error="return").items():
        if answer is not None:
            raise MtlError(f"worker {worker} cannot see what this machine sees: {redact(str(answer))}")


def _probe(store: IndexStore, token: int, given: Input) -> None:
    if store.attachment("probe") != token:
        raise MtlError(f"{store.root} is not the same store there")
    descriptor_shapes(given)

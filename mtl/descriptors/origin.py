"""The record of what made a folder's features, with which new items can be described in the same way."""

import json
from typing import IO

from mtl.descriptors.checkpoints import Checkpoint

FILE = "descriptor.json"


def write(stream: IO[bytes], descriptor: str, checkpoint: Checkpoint | None, prompt: str | None = None) -> None:
    record: dict[str, str | None] = {"descriptor": descriptor}
    if checkpoint:
        record = {"descriptor": checkpoint.name, "revision": checkpoint.revision, "digest": checkpoint.digest}
    if prompt is not None:
        record["prompt"] = prompt
    stream.write(json.dumps(record, indent=1).encode() + b"\n")

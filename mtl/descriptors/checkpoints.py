"""Finds a model's files, and makes sure that every process loads the same ones.

The libraries take a Hub that they cannot reach for a file that the model lacks, and go on with defaults. So a model is
downloaded whole here, and they are only given its folder.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from mtl.descriptors import models, output
from mtl.errors import InputError, MtlError, redact
from mtl.storage import records

HUB_SECONDS = 60  # its client would wait for ever for an answer
# These cannot shape a vector: hidden files, prose, code, and weights in other formats than safetensors.
UNUSED_FILES = (
    *(".*", "*/.*", "*.md", "*.py"),
    *("*.bin", "*.ckpt", "*.gguf", "*.h5", "*.msgpack", "*.onnx*", "*.ot", "*.pt", "*.pth", "*.tflite"),
    *("coreml/*", "onnx/*", "openvino/*"),
)


@dataclass(frozen=True)
class Checkpoint:
    """A model as it was when a command began."""

    name: str  # on the Hub, or a folder's absolute path
    revision: str | None  # the Hub's commit; a folder has none
    digest: str  # of the files' names and content

    @contextmanager
    def opened(self) -> Iterator[Path]:
        """Yield the folder that holds exactly these files on this machine, for as long as the block reads them."""
        folder = _download(self.name, self.revision) if self.revision else Path(self.name)
        self._require_in(folder)
        yield folder
        self._require_in(folder)

    def _require_in(self, folder: Path) -> None:
        if _digest(folder) != self.digest:
            raise MtlError(
                f"{self.name}: its files are not those that the command began with",
                "run again once the model is complete, and the same on every worker",
            )


def find_checkpoint(name: str, built_in: list[str], example: str) -> Checkpoint:
    """Resolve a folder, or a name on the Hub with an optional `@revision`. The rest is for the error message."""
    if "/" not in name:
        raise InputError(f"unknown descriptor {name!r}: use {', '.join(built_in)}, or a model such as {example}")
    if Path(name).is_dir():
        folder = Path(name).resolve()  # workers may have started elsewhere
        return Checkpoint(str(folder), revision=None, digest=_digest(folder))
    repository, _, revision = name.partition("@")
    folder = _download(repository, revision or None, ask_hub=True)
    return Checkpoint(repository, revision=folder.name, digest=_digest(folder))


def _download(repository: str, revision: str | None, ask_hub: bool = False) -> Path:
    """Return the cache's folder of a revision. With `ask_hub`, the Hub must confirm that no file is missing."""
    with models.needing_extra(repository):
        import huggingface_hub as hub
        from huggingface_hub.errors import HFValidationError, RepositoryNotFoundError, RevisionNotFoundError

    try:
        listed: list[Any] = []
        if ask_hub and not hub.is_offline_mode():
            listed = hub.HfApi().model_info(repository, revision=revision, timeout=HUB_SECONDS).siblings or []
        folder = Path(hub.snapshot_download(repository, revision=revision, ignore_patterns=list(UNUSED_FILES)))
        for file in filter(_is_used, (entry.rfilename for entry in listed)):
            (folder / file).stat()  # a download that loses the Hub falls back on whatever is cached
    except (HFValidationError, RepositoryNotFoundError, RevisionNotFoundError) as error:
        raise InputError(f"{repository}: is no folder, nor a model on the Hub that you may read: {error}") from None
    except Exception as error:  # its HTTP library's errors share no base with OSError
        raise MtlError(
            redact(f"{repository}: cannot get it from the Hugging Face Hub ({type(error).__name__}: {error})"),
            "run again, or set HF_HUB_OFFLINE=1 to use the copy that an earlier run downloaded",
        ) from None
    return folder


def _is_used(file: str) -> bool:
    return not any(fnmatchcase(file, pattern) for pattern in UNUSED_FILES)


def _digest(folder: Path) -> str:
    digests = {}
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder).as_posix()
        if _is_used(name) and path.is_file():
            digests[name] = output.digest(path)
    return records.fingerprint(digests)

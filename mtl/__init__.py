"""A re-ranked similar-items index from feature vectors and pins."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"
__all__ = [
    "DamagedIndexError",
    "Index",
    "IndexBusyError",
    "InputError",
    "MtlError",
    "Scores",
    "SideInfoLFDA",
    "UnknownItemError",
    "evaluate",
    "open_index",
    "rerank",
    "run",
]

if TYPE_CHECKING:
    from mtl.api import rerank
    from mtl.errors import DamagedIndexError, IndexBusyError, InputError, MtlError
    from mtl.estimators import SideInfoLFDA
    from mtl.evaluation.api import Scores, evaluate
    from mtl.index import Index, UnknownItemError, open_index
    from mtl.job.run import run

# Imported on first use, so that a command loads only what it needs.
_MODULES = {
    "DamagedIndexError": "errors",
    "Index": "index",
    "IndexBusyError": "errors",
    "InputError": "errors",
    "MtlError": "errors",
    "Scores": "evaluation.api",
    "SideInfoLFDA": "estimators",
    "UnknownItemError": "index",
    "evaluate": "evaluation.api",
    "open_index": "index",
    "rerank": "api",
    "run": "job.run",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'mtl' has no attribute {name!r}")
    return getattr(import_module(f"mtl.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

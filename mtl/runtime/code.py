"""Which code can shape a result. Stage keys follow it, and workers must match it.

Sources are scanned and not parsed, since every run pays for this at its start.
"""

import re
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path

import xxhash

from mtl.errors import MtlError

PACKAGE = Path(__file__).parents[1]
# The libraries whose arithmetic or parsing reaches a result, with the distributions that may provide each.
LIBRARIES = {
    "community": ("python-louvain", "networkx"),
    "dateutil": ("python-dateutil",),
    "faiss": ("faiss-cpu", "faiss-gpu", "faiss"),
    "networkx": ("networkx",),
    "numba": ("numba", "llvmlite"),
    "numpy": ("numpy",),
    "pandas": ("pandas",),
    "PIL": ("pillow",),
    "pyarrow": ("pyarrow",),
    "scipy": ("scipy",),
    "sentence_transformers": ("sentence-transformers",),
    "skimage": ("scikit-image", "scipy"),
    "sklearn": ("scikit-learn", "scipy"),
    "sknetwork": ("scikit-network",),
    "torch": ("torch",),
    "transformers": ("transformers", "tokenizers"),
}
# These decide where work runs and what is said of it.
INERT = {"mtl", "mtl.errors", *(f"mtl.runtime.{name}" for name in ("budget", "cluster", "code", "progress"))}
ON_WORKERS = ("mtl.job.run", "mtl.job.compare", "mtl.descriptors.collection", "mtl.descriptors.table")
_LONG = r'"""(?:[^"\\]++|\\.|"(?!""))*+"""'
_PROSE = re.compile(
    rf"""(?:\A|(?<=:)(?:[ ]*\#[^\n]*)?\n)[ ]*{_LONG}(?=\n)  # a docstring
    | [ ]*+\#[^\n]*  # a comment
    | ({_LONG}|"(?:[^"\\\n]++|\\.)*+"|'(?:[^'\\\n]++|\\.)*+')  # any other string, which stays""",
    re.VERBOSE | re.DOTALL,
)
_IMPORT = re.compile(r"^ *(?:from ([\w.]+) import (\([^)]*\)|.*)|import ([\w.]+))", re.MULTILINE)


@cache
def shaping(*modules: str) -> dict[str, str]:
    """Under "mtl", a hash of these modules and all that they import. Then the versions of their libraries."""
    seen: dict[str, str] = {}
    waiting, libraries = list(modules), set[str]()
    while waiting:
        name = waiting.pop()
        libraries.update(LIBRARIES.get(name.partition(".")[0], ()))
        if name not in seen and name not in INERT and (found := _module(name)):
            seen[name] = found[0]
            waiting += found[1]
    versions = {library: version for library in sorted(libraries) if (version := _version(library))}
    return {"mtl": xxhash.xxh3_64_hexdigest(repr(sorted(seen.items())).encode()), **versions}


def on_workers() -> dict[str, str]:
    return shaping(*ON_WORKERS)


def require_same(expected: dict[str, str], found: dict[str, str], where: str) -> None:
    """A library that only one side has is not compared: a task that needs it fails by itself."""
    if found.get("mtl") != expected["mtl"]:
        raise MtlError(f"{where} has other code of mtl", "install the same mtl there as here")
    for library, version in expected.items():
        if found.get(library, version) != version:
            raise MtlError(f"{where} has {library} {found[library]}", f"install {library} {version} there")


def without_prose(source: str) -> str:
    """The source without docstrings, comments and blank lines."""
    return "\n".join(filter(None, _PROSE.sub(r"\1", source).split("\n")))


@cache
def _module(name: str) -> tuple[str, list[str]] | None:
    """The hash of one of mtl's modules, and whatever it imports, anywhere in it."""
    top, *parts = name.split(".")
    path = PACKAGE.joinpath(*parts)
    if top != "mtl" or not (path := path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).is_file():
        return None
    code, imported = without_prose(path.read_text(encoding="utf-8")), []
    for package, names, module in _IMPORT.findall(code):
        imported.append(package or module)
        if package.count(".") < 2:  # the names may be modules
            imported += [f"{package}.{one}" for one in re.findall(r"\w+", names)]
    return xxhash.xxh3_64_hexdigest(code.encode()), imported


@cache
def _version(distribution: str) -> str | None:
    with suppress(metadata.PackageNotFoundError):
        return metadata.version(distribution).partition("+")[0]
    return None

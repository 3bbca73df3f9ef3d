"""Settings: what they are, and how a file, `--set` and flags combine."""

import logging
import os
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    GetPydanticSchema,
    PlainSerializer,
    PlainValidator,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from mtl.errors import InputError
from mtl.model import Metric

Auto = Literal["auto"]
ShelfName = Literal["related", "similar", "together"]
# Limits, each far above real use.
MAX_DIMENSIONS, MAX_LIST_SIZE, MAX_K = 1_000_000, 20_000, 1_000
MAX_THRESHOLDS, MAX_INVALID_ROWS = 10_000, 100_000
MAX_ATTRIBUTES = 32
log = logging.getLogger("mtl")
THRESHOLD_UNIT = 10**6  # thresholds are whole millionths, so that equal sums are exactly equal
IN_MEMORY = "<in memory>"  # what an index's settings say of an input that was no file


@dataclass(frozen=True, eq=False)
class InMemory:
    """An array or a table that is given in place of a file."""

    value: Any = field(repr=False)

    def __str__(self) -> str:
        return IN_MEMORY


def _data_or_location(value: Any, as_location: ValidatorFunctionWrapHandler) -> Any:
    if isinstance(value, InMemory):
        return value
    is_data = any(hasattr(type(value), name) for name in ("shape", "__arrow_c_stream__", "collect"))
    return InMemory(value) if is_data and not isinstance(value, str) else as_location(value)


def _absolute(location: str, info: ValidationInfo) -> str:
    if "://" in location or location == IN_MEMORY:
        return location
    return os.path.abspath(Path((info.context or {}).get("folder", ""), os.path.expanduser(location)))


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _as_is(value: Any) -> Any:
    return value


def _shelf_names(value: Any) -> Any:
    """One name stays a name, and several become a tuple."""
    names = tuple(_listed(value))
    known = get_args(ShelfName)
    if not names or any(name not in known for name in names):
        raise ValueError(f"must be one or several of {', '.join(map(repr, known))}, not {value!r}")
    if len(set(names)) < len(names):
        raise ValueError(f"names a shelf twice: {value!r}")
    return names if len(names) > 1 else names[0]


Location = Annotated[
    str,
    Field(min_length=1),
    BeforeValidator(lambda value: os.fspath(value) if isinstance(value, os.PathLike) else value),
    AfterValidator(_absolute),
]
Data = Annotated[
    str | InMemory,
    GetPydanticSchema(lambda _, schema_of: schema_of(Location)),
    WrapValidator(_data_or_location),
    PlainSerializer(str, str),
]
Descriptors = Annotated[tuple[Data, ...], BeforeValidator(_listed)]


def unknown_key(key: str, known: list[str]) -> str:
    close = get_close_matches(key, known, n=1)
    return f"unknown key {key!r}; " + (f"did you mean {close[0]!r}?" if close else f"the keys are {', '.join(known)}")


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _name_unknown_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, Mapping) else ():
            if key not in cls.model_fields:
                raise ValueError(unknown_key(str(key), list(cls.model_fields)))
        return given


class Columns(Section):
    """Users' names for the columns that mtl reads."""

    id: str = "id"
    label: str = "label"
    image: str = "image"
    eligible: str = "eligible"
    group: str = "group"
    title: str = "title"
    scope: str | None = None
    category: str | None = None
    attributes: Annotated[tuple[str, ...], BeforeValidator(_listed), Field(max_length=MAX_ATTRIBUTES)] = ()
    item: str = "item"
    board: str = "board"
    user: str = "user"
    time: str = "time"
    weight: str | None = None
    features: Annotated[tuple[str, ...], BeforeValidator(_listed)] = ()  # none: every column without another role


class Input(Section):
    features: Descriptors = ()
    distances: Descriptors = ()
    similarities: Descriptors = ()
    lists: Descriptors = ()
    items: Data | None = None
    pins: Data | None = None
    blocked: Data | None = None
    featured: Data | None = None
    board_scope: Literal["user", "shared"] | None = None
    window_days: float | None = Field(default=None, gt=0)
    half_life_days: float | None = Field(default=None, gt=0)
    max_invalid_rows: int = Field(default=0, ge=0, le=MAX_INVALID_ROWS)
    columns: Columns = Field(default_factory=Columns)

    @property
    def descriptors(self) -> int:
        return len(self.features + self.distances + self.similarities + self.lists)

    @model_validator(mode="after")
    def _needs_a_descriptor(self) -> Self:
        if not self.descriptors:
            raise ValueError("give one of features, distances, similarities and lists")
        if self.max_invalid_rows and self.descriptors > len(self.features):
            raise ValueError("max_invalid_rows skips rows of features, and cannot cut them from a matrix or lists")
        return self


class Embed(Section):
    method: Literal["auto", "none", "lfda-side", "lfda", "fda", "pca", "lpp", "lpp-side"] = "auto"
    side: Literal["clusters", "boards", "users"] = "clusters"
    dimensions: Annotated[int, Field(ge=1, le=MAX_DIMENSIONS)] | Auto = "auto"
    eta: Annotated[float, Field(ge=0)] | Auto = "auto"
    sigma: Annotated[float, Field(gt=0)] | Auto = "auto"
    resolution: float = Field(default=1.0, gt=0)


class Neighbors(Section):
    metric: Annotated[tuple[Metric, ...], BeforeValidator(_listed), Field(min_length=1)] = ("euclidean",)
    size: int = Field(default=200, ge=1, le=MAX_LIST_SIZE)
    search: Literal["auto", "exact", "approximate"] = "auto"

    def metrics(self, descriptors: int) -> tuple[Metric, ...]:
        """One metric for each of so many feature descriptors."""
        if len(self.metric) not in (1, descriptors):
            raise InputError(f"neighbors.metric names {len(self.metric)} metrics for {descriptors} sets of features")
        return self.metric * descriptors if len(self.metric) == 1 else self.metric


class Rerank(Section):
    method: Literal["auto", "correlation-graph", "none"] = "auto"
    variant: Literal["udlf", "paper"] = "udlf"
    correlation: Literal["pearson", "rbo"] = "pearson"
    k: Annotated[int, Field(ge=1, le=MAX_K)] | Auto = "auto"
    start: float = Field(default=0.35, ge=0, le=1 - 1 / THRESHOLD_UNIT)
    step: float = Field(default=0.005, ge=1 / THRESHOLD_UNIT, le=1)
    pins: bool | None = None
    shelf: Annotated[ShelfName | tuple[ShelfName, ...], PlainValidator(_shelf_names), PlainSerializer(_as_is)] = (
        "related"
    )
    popularity: float = Field(default=0.0, ge=-1, le=1)
    min_users: int = Field(default=2, ge=1, le=1000)

    @property
    def shelves(self) -> tuple[ShelfName, ...]:
        """The shelves to build. The first is the default."""
        return (self.shelf,) if isinstance(self.shelf, str) else self.shelf

    @property
    def uses_pins(self) -> bool:
        """Unless told, the papers' methods stay exact."""
        return self.method == "auto" if self.pins is None else self.pins

    @property
    def paper_k(self) -> int:
        """k for the correlation graph."""
        return 25 if self.k == "auto" else self.k

    @property
    def thresholds(self) -> range:
        """The correlation graph's thresholds, in millionths."""
        return range(round(self.start * THRESHOLD_UNIT), THRESHOLD_UNIT, round(self.step * THRESHOLD_UNIT))

    @model_validator(mode="after")
    def _bounded_sweep(self) -> Self:
        if not self.thresholds[-1]:
            raise ValueError("start and step give no threshold above 0")
        if len(self.thresholds) > MAX_THRESHOLDS:
            count, limit = len(self.thresholds), MAX_THRESHOLDS
            raise ValueError(f"start and step give {count:,} thresholds, and the limit is {limit:,}; raise step")
        return self


class Export(Section):
    path: Location | None = None
    top: int = Field(default=20, ge=1, le=MAX_LIST_SIZE)


class Cluster(Section):
    scheduler: str | None = None
    workers: int | None = Field(default=None, ge=1, le=1024)
    memory: ByteSize | None = None

    @model_validator(mode="after")
    def _one_way_to_run(self) -> Self:
        if self.scheduler and self.workers:
            raise ValueError("give scheduler or workers, not both")
        return self


class Retention(Section):
    versions: int = Field(default=3, ge=1)
    hours: float = Field(default=24, ge=0)


class Config(Section):
    output: Location
    seed: int = Field(default=0, ge=0, lt=2**31)
    input: Input
    embed: Embed = Field(default_factory=Embed)
    neighbors: Neighbors = Field(default_factory=Neighbors)
    rerank: Rerank = Field(default_factory=Rerank)
    export: Export = Field(default_factory=Export)
    cluster: Cluster = Field(default_factory=Cluster)
    retention: Retention = Field(default_factory=Retention)


S = TypeVar("S", bound=Section)
ConfigLike = str | os.PathLike[str] | Mapping[str, Any]


def parse(section: type[S], given: Mapping[str, Any], origin: str = "settings", folder: Path = Path()) -> S:
    """Check settings. Relative paths start from `folder`."""
    try:
        return section.model_validate(given, context={"folder": folder})
    except ValidationError as error:
        causes: dict[str, list[str]] = {}
        for fault in error.errors():
            key = ".".join(part for part in fault["loc"][:2] if isinstance(part, str) and part in _KEYS)
            causes.setdefault(key, []).append(fault["msg"].removeprefix("Value error, "))
        lines = (": ".join(filter(None, (origin, key, "; or ".join(found)))) for key, found in causes.items())
        raise InputError("\n".join(lines)) from None


def load(source: ConfigLike | None, overrides: Mapping[str, Any] | None = None) -> Config:
    """Read a file or a dict, then apply dotted overrides, whose paths are relative to the working directory."""
    if source is None or isinstance(source, Mapping):
        given, origin, folder = dict(source or {}), "settings", Path()
    else:
        origin, folder = os.fspath(source), Path(source).parent
        try:
            given = tomllib.loads(Path(source).read_text(encoding="utf-8-sig"))
        except OSError as error:
            raise InputError(f"{origin}: {error.strerror}") from None
        except ValueError as error:
            advice = "" if origin.endswith(".toml") else ". Data files go after --features, --items or --pins"
            raise InputError(f"{origin}: is not a TOML config: {error}{advice}") from None
    for key, value in (overrides or {}).items():
        if key in _PATH_KEYS:
            value = _from_working_directory(value)
        if rival := _RIVALS.get(key):
            given = _with(given, rival.split("."), None)
        given = _with(given, key.split("."), value)
    config = parse(Config, given, f"{origin} or the options" if source and overrides else origin, folder)
    check_ranking(config.neighbors, config.rerank, bool(config.input.pins))
    _check_the_rest(config)
    return config


def check_ranking(neighbors: Neighbors, rerank: Rerank, has_pins: bool) -> None:
    """Refuse a k that the lists cannot hold, and name each setting that the method does not read."""
    if rerank.method != "none" and rerank.k != "auto" and rerank.k > neighbors.size:
        raise InputError(f"rerank.k is {rerank.k}, but lists hold {neighbors.size}", "lower it or raise neighbors.size")
    method = f'under rerank.method = "{rerank.method}"'
    _name_idle(rerank, "variant correlation start step", rerank.method != "correlation-graph", method)
    _name_idle(rerank, "k", rerank.method == "none", method)
    _name_idle(rerank, "shelf popularity min_users", has_pins and not rerank.uses_pins, "unless rerank.pins is true")
    _name_idle(rerank, "pins shelf popularity min_users", not has_pins, "without pins")


def _check_the_rest(config: Config) -> None:
    given, embed, export = config.input, config.embed, config.export
    if "top" in export.model_fields_set and export.path and export.top >= config.neighbors.size:
        most = config.neighbors.size - 1
        raise InputError(f"export.top is {export.top}, but lists hold {most} neighbours", "raise neighbors.size")
    method, by_side = f'under embed.method = "{embed.method}"', embed.method.endswith("-side")
    learns = embed.method != "none" and (embed.method != "auto" or bool(given.pins))
    _name_idle(embed, "side sigma resolution", not by_side, method)
    _name_idle(embed, "resolution", by_side and embed.side != "clusters", f'under embed.side = "{embed.side}"')
    _name_idle(embed, "dimensions eta", not learns, method + " without pins" * (embed.method == "auto"))
    _name_idle(embed, "eta", embed.method == "pca", method)
    _name_idle(given, "board_scope window_days half_life_days", not given.pins, "without pins")
    _name_idle(given, "half_life_days", bool(given.pins) and not config.rerank.uses_pins, "unless rerank.pins is true")
    _name_idle(config.neighbors, "metric search", not given.features, "without features")
    _name_idle(export, "top", not export.path, "without export.path")


def _name_idle(section: Section, keys: str, is_idle: bool, reason: str) -> None:
    for key in keys.split() if is_idle else ():
        if key in section.model_fields_set and getattr(section, key) is not None:
            log.warning("%s.%s has no effect %s", type(section).__name__.lower(), key, reason)


def parse_assignment(text: str) -> tuple[str, Any]:
    """Split `KEY=VALUE`. The value is TOML, and a bare word is text."""
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--set {text}: expected KEY=VALUE")
    try:
        return key.strip(), tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key.strip(), value.strip()


def _with(given: Any, keys: list[str], value: Any) -> dict[str, Any]:
    table = dict(given) if isinstance(given, Mapping) else {}
    return table | {keys[0]: _with(table.get(keys[0]), keys[1:], value) if keys[1:] else value}


def _from_working_directory(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_from_working_directory(one) for one in value]
    return os.path.abspath(os.path.expanduser(value)) if isinstance(value, str) and "://" not in value else value


_KEYS = {key for section in Section.__subclasses__() for key in section.model_fields}
_PATH_KEYS = {"output", "export.path"} | {
    f"input.{key}" for key in ("features", "distances", "similarities", "lists", "items", "pins", "blocked", "featured")
}
_RIVALS = {"cluster.workers": "cluster.scheduler", "cluster.scheduler": "cluster.workers"}

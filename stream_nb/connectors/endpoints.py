"""From the sources and targets that a user names to the connectors that serve them."""

import dataclasses
import glob
import itertools
import re
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from stream_nb.connectors.files.output import STDOUT
from stream_nb.connectors.files.sink import FileSink, Ledger
from stream_nb.connectors.files.source import FileSource, StdinSource
from stream_nb.connectors.kafka.address import is_kafka, joined
from stream_nb.connectors.kafka.options import KafkaOptions
from stream_nb.connectors.sink import Sink, Targets
from stream_nb.connectors.source import (
    Origin,
    Source,
    SourceBatch,
    SourceConfig,
    SourceEvent,
    SourceStream,
)
from stream_nb.errors import SettingsError

STDIN = "-"
_FILE = "file"
_MAY_BE_SECRET = re.compile(r"^(?:([\w.]+=).+|([^/:]+:).*@.*)")  # a property with no -X; a login
# The name is not repeated, because a URL may hold a secret.
_NO_URL = "A source or an output is a file, `-` or a kafka:// topic. Pipe other URLs through curl."


@dataclass(frozen=True)
class Endpoints:
    """Where a run reads and writes, by name. The names have been through `expand`."""

    sources: Sequence[str] = ()
    labels: Sequence[str] = ()
    targets: Targets = field(default_factory=Targets)
    follow: bool = False
    overwrite: bool = False
    kafka: KafkaOptions = field(default_factory=KafkaOptions)

    @property
    def inputs(self) -> list[str]:
        return [*self.sources, *self.labels]

    @property
    def source_files(self) -> list[str]:
        """The sources that are regular files."""
        return [name for name in self.sources if Path(name).is_file()]

    @property
    def only_files(self) -> bool:
        return len(self.source_files) == len(self.sources)

    @property
    def rejected_place(self) -> str | None:
        """Where a user finds the refused records, if a target is named for them."""
        target = self.targets.rejected
        if target and is_file(target):
            return str(Path(target).expanduser().absolute())
        return "stdout" if target == STDOUT else target

    def source(self) -> Source:
        runs = [(kind, list(names)) for kind, names in itertools.groupby(self.sources, kind_of)]
        earlier = dataclasses.replace(self, follow=False)  # only the last can be followed
        owners = [*[earlier] * (len(runs) - 1), self]
        sources = [_SOURCES[k](names, by) for (k, names), by in zip(runs, owners, strict=False)]
        return _Chain(sources, needs_end=any(map(is_kafka, self.sources[:-1])))

    def label_source(self) -> Source:
        return dataclasses.replace(self, sources=self.labels, kafka=self.kafka.for_labels).source()

    def sinks(self, ledger: Ledger | None = None, learning: bool = True) -> list[Sink]:
        """With a `ledger`, files are continued, and a learner's keeps the refused records."""
        check_targets(self.inputs, self.targets)

        def targets_of(kind: str) -> Targets:
            return Targets(*(t if t and _sink_of(t) == kind else None for t in self.targets))

        sinks = [make(targets_of(kind), self) for kind, make in _SINKS.items()]
        keeps_rejected = learning and not self.targets.rejected
        files = FileSink(targets_of(_FILE), self.overwrite, ledger, keeps_rejected)
        return [*filter(None, sinks), files]


def _kafka_source(names: list[str], endpoints: Endpoints) -> Source:
    from stream_nb.connectors.kafka.source import KafkaSource

    return KafkaSource(names, endpoints.kafka)


def _kafka_sink(targets: Targets, endpoints: Endpoints) -> Sink | None:
    if not any(map(is_kafka, filter(None, [*targets, *endpoints.inputs]))):
        return None  # and the start does not wait for the import
    from stream_nb.connectors.kafka.sink import KafkaSink

    return KafkaSink.of(targets, endpoints.inputs, endpoints.kafka)


# By the scheme of a name. A source gets all the names of its kind that stand together.
_SOURCES: dict[str, Callable[[list[str], Endpoints], Source]] = {
    _FILE: lambda names, endpoints: FileSource(names, endpoints.follow),
    STDIN: lambda _names, _endpoints: StdinSource(),
    "kafka": _kafka_source,
}
_SINKS: dict[str, Callable[[Targets, Endpoints], Sink | None]] = {"kafka": _kafka_sink}


def kind_of(name: str) -> str:
    """The scheme of a source's URL, or `file`, or `-`."""
    scheme = _scheme(name)
    return STDIN if name == STDIN else scheme if scheme in _SOURCES else _FILE


def is_pipe(name: str) -> bool:
    return kind_of(name) in (STDIN, _FILE) and not Path(name).is_file()


def is_file(target: str) -> bool:
    return target != STDOUT and _sink_of(target) == _FILE


def expand(names: Sequence[str]) -> list[str]:
    """Each name, with globs replaced by their files in order. Fails before anything is read."""
    found: list[str] = []
    for name in names or [STDIN]:
        path = Path(name).expanduser()
        if kind_of(name) != _FILE:
            found.append(name)
        elif "://" in name:
            raise SettingsError(_NO_URL)
        elif path.is_dir():
            raise SettingsError(f"{name} is a directory. Name its files, as in '{path / '*.csv'}'.")
        elif path.exists():
            found.append(str(path))
        else:
            matches = sorted(glob.glob(str(path), recursive=True))  # noqa: PTH207 - any pattern
            if not (files := [match for match in matches if not Path(match).is_dir()]):
                shown = _MAY_BE_SECRET.sub(r"\1\2…", name)
                raise SettingsError(f"There is no file {shown}. Check the path.")
            found += files
    return joined(found)


def check_targets(inputs: Sequence[str], targets: Sequence[str | None]) -> None:
    """No output may be a file that is read, or that another output writes."""
    paths = {Path(name).resolve() for name in inputs}
    for target in filter(is_file, filter(None, targets)):
        if "://" in target:
            raise SettingsError(_NO_URL)
        path = Path(target).expanduser().resolve()
        if path in paths and not path.is_char_device():
            raise SettingsError(f"{path} is named twice. Give each output a file of its own.")
        paths.add(path)


def _scheme(name: str) -> str:
    scheme, is_url, _ = name.partition("://")
    return scheme.lower() if is_url else _FILE


def _sink_of(target: str) -> str:
    return scheme if (scheme := _scheme(target)) in _SINKS else _FILE


def _with_ends(items: SourceStream, stop: threading.Event) -> SourceStream:
    """Marks the end of each origin whose source does not, since stages act on it."""
    unended: Origin | None = None
    for item in items:
        if isinstance(item, SourceBatch):
            if unended and item.origin is not unended:
                yield SourceEvent.END
            unended = item.origin
        elif item is SourceEvent.END:
            unended = None
        yield item
    if unended and not stop.is_set():
        yield SourceEvent.END


@dataclass
class _Chain(Source):
    """Sources, one after the other."""

    sources: Sequence[Source]
    needs_end: bool  # whether one that has no end of its own stands before another

    def read(self, config: SourceConfig) -> SourceStream:
        if self.needs_end and not config.until_end:
            raise SettingsError(
                "A topic has no end, so it must be the last source. Or add --until-end."
            )
        for source in self.sources:
            if not config.stop.is_set():
                yield from _with_ends(source.read(config), config.stop)

    def close(self) -> None:
        for source in self.sources:
            source.close()

    @property
    def lag(self) -> int | None:
        lags = [lag for source in self.sources if (lag := source.lag) is not None]
        return sum(lags) if lags else None

    @property
    def start_moves(self) -> bool:
        return any(source.start_moves for source in self.sources)

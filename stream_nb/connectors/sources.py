"""From what the user names as SOURCE to one stream of tables."""

import glob
import itertools
from collections.abc import Sequence
from pathlib import Path

from stream_nb.connectors.ahead import read_ahead
from stream_nb.connectors.files.source import FileSource, StdinSource
from stream_nb.connectors.kafka.address import is_kafka, joined
from stream_nb.connectors.source import SourceBatch, SourceConfig, SourceStream
from stream_nb.errors import SettingsError

STDIN = "-"


def expand(names: Sequence[str]) -> list[str]:
    """Each name, with globs replaced by their files in order. Fails before anything is read."""
    found: list[str] = []
    for name in names or [STDIN]:
        path = Path(name).expanduser()
        if name == STDIN or is_kafka(name):
            found.append(name)
        elif path.is_dir():
            raise SettingsError(f"{name} is a directory. Name its files, as in '{path / '*.csv'}'.")
        elif path.exists():
            found.append(str(path))
        else:
            matches = sorted(glob.glob(str(path), recursive=True))  # noqa: PTH207 - any pattern
            if not (files := [match for match in matches if not Path(match).is_dir()]):
                raise SettingsError(f"There is no file {name}. Check the path.")
            found += files
    return joined(found)


def read_sources(names: Sequence[str], reading: SourceConfig) -> SourceStream:
    """The sources one after the other. Only the last can be followed."""
    if not reading.until_end and any(map(is_kafka, names[:-1])):
        raise SettingsError(
            "A topic has no end, so it must be the last source. Or add --until-end."
        )
    for is_file, group in itertools.groupby(names, lambda n: n != STDIN and not is_kafka(n)):
        members = list(group)
        if is_file:
            follow = reading.follow and members[-1] is names[-1]
            yield from _cut_ahead(FileSource(members, follow).read(reading), reading)
        for name in () if is_file else members:
            if reading.stop.is_set():
                return
            if name == STDIN:
                yield from _cut_ahead(StdinSource().read(reading), reading)
            else:
                from stream_nb.connectors.kafka.source import read_topic

                yield from read_topic(name, reading)


def _cut_ahead(source: SourceStream, reading: SourceConfig) -> SourceStream:
    def scanned() -> SourceStream:
        for item in source:
            if isinstance(item, SourceBatch):
                _ = item.table.names  # JSON is scanned to find them
            yield item

    for item in read_ahead(scanned(), reading.stop):
        if item:
            yield item

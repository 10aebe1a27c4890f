"""Files and stdout as a sink, and the ledger by which a learner's files hold each line once.

`outputs.json` in the model directory holds each file's length at the last few snapshots. A run
that resumes from one of them cuts off the later lines, since it is about to write them again.
"""

import base64
import contextlib
import logging
from collections.abc import Iterator
from typing import Any, Literal

import msgspec

from stream_nb.connectors.files.output import Mark, Output
from stream_nb.connectors.sink import Refusals, Sink, Targets
from stream_nb.connectors.source import Origin, Positions, SourceBatch, SourceConfig
from stream_nb.errors import MisfitError, RecordError, SettingsError
from stream_nb.native.arrays import Array
from stream_nb.snapshots.atomic import replacing
from stream_nb.snapshots.directory import ModelDirectory
from stream_nb.snapshots.store import REJECTED

log = logging.getLogger(__name__)

_NAME = "outputs.json"
_MARKS = 10


class FileSink(Sink):
    """Writes predictions and refused records to files or stdout.

    With a `ledger` and `keeps_rejected`, refused records go to the model directory.
    """

    def __init__(
        self, targets: Targets, overwrite: bool, ledger: "Ledger | None", keeps_rejected: bool
    ) -> None:
        self._predictions, self._rejected = (Output(name) if name else None for name in targets)
        self._overwrite, self._ledger, self._header = overwrite, ledger, b""
        self._own = Output(ledger.directory.path / REJECTED) if ledger and keeps_rejected else None
        self._rejected = self._rejected or self._own
        self._outputs = [output for output in (self._predictions, self._rejected) if output]

    @contextlib.contextmanager
    def open(self, config: SourceConfig) -> Iterator[Positions]:
        with contextlib.ExitStack() as stack:
            for output in map(stack.enter_context, map(contextlib.closing, self._outputs)):
                if self._ledger is None:
                    output.claim(self._overwrite)
                elif output is self._own:
                    self._ledger.adopt(output, always_ours=True)
                else:
                    self._ledger.adopt(output, self._overwrite)
            yield {}

    def write(self, batch: SourceBatch, rows: Array, lines: bytes, header: bytes) -> None:
        if (output := self._predictions) is None:
            return
        if header and output.is_empty:
            lines = header + lines
        elif header != self._header and not output.begins_with(header):
            raise SettingsError(
                f"{output.path} has other columns than this run writes. "
                "Name another file, or give the same --keep, --top and --explain as before."
            )
        self._header = header
        output.write(lines)

    def reject(self, batch: SourceBatch, refusals: Refusals) -> None:
        if self._rejected:
            self._rejected.write(rejected_lines(batch, refusals))

    def needs_snapshot(self, next_origin: Origin | None) -> bool:
        """The lines in a file that was rotated away must never be written again."""
        return any(output.was_rotated for output in self._outputs)

    def begin(self, origin: Origin | None) -> None:
        if self._ledger:
            self._ledger.begin(origin is None or origin.rewindable)
        else:
            self._follow_rotation()

    def before_snapshot(self) -> None:
        self._follow_rotation()
        if self._ledger:
            self._ledger.sync()

    def after_last_snapshot(self) -> None:
        if self._ledger:
            self._ledger.close()

    def _follow_rotation(self) -> None:
        for output in self._outputs:
            if output.was_rotated:
                output.reopen()


def rejected_lines(batch: SourceBatch, refusals: Refusals) -> bytes:
    """Refused records as JSON Lines, each with its position and the cause."""
    return msgspec.json.Encoder().encode_lines([_rejected(batch, *each) for each in refusals])


def _rejected(batch: SourceBatch, row: int, error: RecordError) -> dict[str, Any]:
    original = batch.original(row)
    entry = {
        "source": batch.origin.name.encode(errors="replace").decode(),
        "position": batch.ids[row],
        "line": batch.table.line(row),
        "cause": str(error),
        "record": (text := original.decode(errors="replace")),
    }
    if isinstance(error, MisfitError):
        entry["misfit"] = True
    if text.encode() != original:
        entry["record_base64"] = base64.b64encode(original).decode()
    return entry


class _Entry(msgspec.Struct):
    marks: dict[int, Mark]  # by the first snapshot at which each held
    beyond: Literal["nothing", "repeatable", "piped"] = "nothing"  # what may follow the last one

    def note(self, version: int, mark: Mark) -> None:
        if mark != self.marks[max(self.marks)]:
            # A pipe's lines cannot be made again, so there is no going back before them.
            earlier = [] if self.beyond == "piped" else sorted(self.marks.items())[1 - _MARKS :]
            self.marks = dict([*earlier, (version, mark)])

    def go_back_to(self, version: int) -> None:
        reached = {number: mark for number, mark in self.marks.items() if number <= version}
        if reached != self.marks and self.beyond == "nothing":
            self.beyond = "repeatable"
        self.marks = reached or {version: self.marks[min(self.marks)]}


class Ledger:
    """How long each output file was at each snapshot. `version` is 0 for a new model."""

    def __init__(self, directory: ModelDirectory, version: int) -> None:
        self.directory, self._path, self._version = directory, directory.path / _NAME, version
        self._stored = self._path.read_bytes() if self._path.exists() else b"{}"
        self._outputs: list[tuple[Output, _Entry]] = []
        self._rewindable: bool | None = None
        try:
            self._entries = msgspec.json.decode(self._stored, type=dict[str, _Entry])
        except msgspec.DecodeError:
            log.warning("%s is damaged, so output files cannot be continued.", self._path)
            self._entries = {}
        if not version:  # files that were finished belong to a model that has been removed
            self._entries = {k: e for k, e in self._entries.items() if e.beyond != "nothing"}
        for entry in self._entries.values():
            entry.go_back_to(self._version)

    def adopt(self, output: Output, overwrite: bool = False, always_ours: bool = False) -> None:
        """Go on with a file that earlier runs wrote, or else start on an empty one."""
        if output.path is None:
            return
        path, home = output.path.resolve(), self.directory.path.resolve()
        # Files inside the model directory are known by their place in it, so it can be moved.
        key = str(path.relative_to(home) if path.is_relative_to(home) else path)
        entry = None if overwrite else self._continued(key, output)
        if entry is None and not always_ours:
            output.claim(overwrite)
        output.end_line()
        mark = output.sync()
        entry = self._entries[key] = _Entry(entry.marks if entry else {self._version: mark})
        entry.note(self._version, mark)
        self._outputs.append((output, entry))

    def begin(self, rewindable: bool) -> None:
        """Call before writing lines that come from a source."""
        if rewindable != self._rewindable:
            self._rewindable = rewindable
            for output, entry in self._outputs:
                entry.note(self._version, output.sync())
                entry.beyond = "repeatable" if rewindable else "piped"
            self._store()

    def sync(self) -> None:
        """Call just before a snapshot is published."""
        self._version = max(self.directory.next_number(), self._version + 1)
        for output, entry in self._outputs:
            entry.note(self._version, output.sync())
        self._store()

    def close(self) -> None:
        """Call once every line that was written is covered by a snapshot."""
        for _, entry in self._outputs:
            entry.beyond = "nothing"
        self._store()

    def _continued(self, key: str, output: Output) -> _Entry | None:
        """The file's entry if it is still that file, with its repeatable lines cut off."""
        entry = self._entries.get(key)
        if entry is None:
            return None
        mark = entry.marks[max(entry.marks)]
        if not output.continues(mark):
            if entry.beyond == "repeatable":
                _cut_rotated(output, mark)
            return None
        if entry.beyond == "nothing" and not mark.size:
            return None
        if entry.beyond == "repeatable":
            output.cut(mark.size)
        elif output.size > mark.size:  # a pipe's lines, or someone else's: never go back over them
            entry.marks = {self._version: output.sync()}
        return entry

    def _store(self) -> None:
        if (data := msgspec.json.encode(self._entries)) != self._stored:
            with replacing(self._path) as file:
                file.write(data)
            self._stored = data


def _cut_rotated(output: Output, mark: Mark) -> None:
    """The file was rotated after a crash, and took along lines that will be written again."""
    if rotated := output.rotated_file(mark):
        rotated.cut(mark.size)
    else:
        log.warning(
            "%s was moved or emptied after a crash. Any lines that it had from after the last "
            "snapshot are written again.",
            output.path,
        )

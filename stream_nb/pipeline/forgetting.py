"""Takes records back from a model and its event store, and erases them from its directory.

A stored event is forgotten under its latest label. Any other record must be given, and is
subtracted. An erase changes the model in one snapshot, and then removes all that is older. That
snapshot notes the request, so after a crash the same request finishes the work.
"""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec
import numpy as np

from stream_nb.connectors.source import Positions
from stream_nb.errors import RecordError, SettingsError
from stream_nb.evaluation.metrics import Metrics
from stream_nb.labels import forgetting as stored
from stream_nb.labels.arrivals import keys_of
from stream_nb.labels.events import FORGOTTEN
from stream_nb.labels.joiner import Joiner
from stream_nb.native.arrays import NONE, Array
from stream_nb.pipeline.commit import Checkpointer
from stream_nb.pipeline.given_records import Given, GivenRecords
from stream_nb.pipeline.open_model import OpenModel
from stream_nb.pipeline.selection import NotForgottenError, Request, Selection
from stream_nb.records.batch import blank_rows
from stream_nb.records.schema import Record, Schema
from stream_nb.records.values import shown
from stream_nb.snapshots.store import explained, is_rejected

_REQUESTS, _KEYS = 1000, 100_000  # that a snapshot remembers as forgotten
_OWN_FILES = ("lock", "identity", "outputs.json", "events")
_BY_SOURCE = "can only be named by a SOURCE of the records themselves"

Select = Callable[[bytes], bool]  # picks raw records


class Forgotten(NamedTuple):
    forgotten: int
    warnings: list[str]


@dataclass
class _Found:
    """What a request matches. An id is known by its key."""

    serials: list[int] = field(default_factory=list)  # of stored events
    subtracted: list[Given] = field(default_factory=list)
    earlier: list[Given] = field(default_factory=list)  # that were subtracted before
    keys: set[int] = field(default_factory=set)  # of all those, and of early labels
    is_repeat: bool = False  # whether any of it was forgotten before
    unstored: int = 0  # the model's records that are not in the store
    oldest: float = math.inf  # the least time in the store
    samples: set[int] = field(default_factory=set)  # of the events that stay
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Forgetter:
    """For a model that stands still, with no typed record on its way to it."""

    model: OpenModel
    joiner: Joiner | None
    metrics: Metrics | None
    checkpointer: Checkpointer
    erase_journals: Callable[[Positions, Select], None]
    lock: Callable[[], AbstractContextManager[None]] = contextlib.nullcontext

    def forget(self, request: Request) -> Forgotten:
        """Raises NotForgottenError, with nothing changed, or returns once it is durable."""
        learner, digest = self.model.learner, request.digest()
        with _refusing():
            selection = Selection(request, learner.schema)
            if not self.checkpointer.can_commit:
                raise SettingsError("Most records of the source are refused. Mend that first.")
            given = None if request.tables is None else GivenRecords(request, selection, learner)
            found = self._find(request, selection, given, digest)
        is_theirs, count = _raw_test(selection, given, found), len(found.serials + found.subtracted)
        matches = count or (request.erase and found.is_repeat) or self._labels(found)
        if not (matches or (request.erase and self._erase_rejected(is_theirs))):
            raise NotForgottenError(" ".join([_nothing(found), *found.warnings]))
        schema, evidence = learner.schema, dict(learner.evidence.records)
        with contextlib.ExitStack() as stack:
            with self.lock():
                with _refusing():
                    learner.unlearn(*(given.to_unlearn(found.subtracted) if given else ()))
                stack.enter_context(self.checkpointer.amending())
                if self.joiner:
                    self.joiner.follow(schema, learner.schema)
                    gone = [(each.key, each.content) for each in found.subtracted if each.key]
                    stored.forget(self.joiner, learner, found.serials, gone, found.keys)
                self._prune_repeats(evidence, found)
                if NONE in (numbers := learner.drop_empty_classes()) and self.metrics:
                    self.metrics.renumber(numbers)
            keys = self._note(request, digest, found)
            if request.erase:
                self._erase_rejected(is_theirs)
                _erase_examples(learner.schema)
                if self.joiner:
                    stored.erase(self.joiner, keys)
        if request.erase:
            found.warnings += self._erase_history(is_theirs)
        return Forgotten(count, found.warnings)

    @property
    def _requests(self) -> dict[int, int]:
        """The digests of earlier requests, each with the records that the model had before it."""
        state = self.checkpointer.progress.forgotten
        return dict(state["requests"].tolist()) if state else {}

    @property
    def _keys(self) -> Array:
        """Of the ids that have been forgotten since the last erase."""
        state = self.checkpointer.progress.forgotten
        return state["keys"] if state else np.zeros(0, np.int64)

    def _find(
        self, request: Request, selection: Selection, given: GivenRecords | None, digest: int
    ) -> _Found:
        found = _Found(unstored=self.model.learner.records, is_repeat=digest in self._requests)
        if self.joiner:
            self._find_events(self.joiner, selection, given, found)
        elif given is None:
            raise SettingsError(
                f"This model keeps no events, as it would with --id, so records {_BY_SOURCE}."
            )
        if given:
            self._find_others(request, given, digest, found)
        elif request.ids is not None:
            self._find_ids(request, selection, found)
        elif selection.since < found.oldest and (found.unstored or request.has_span):
            found.warnings.append(_too_old(found))
        return found

    def _find_events(
        self, joiner: Joiner, selection: Selection, given: GivenRecords | None, found: _Found
    ) -> None:
        for events in joiner.kept_events():
            states, rows = events.states, events.rows(slice(None))
            marks = selection.marks(rows, states["key"], states["label"], joiner.labels)
            if given:
                marks &= given.marks(events, joiner.labels, marks)
            is_there = states["status"] != FORGOTTEN
            found.serials += states["serial"][marks & is_there].tolist()
            found.keys.update(states["key"][marks & (states["key"] != 0)].tolist())
            found.is_repeat |= bool((marks & ~is_there).any())
            found.unstored -= int(((states["label"] != NONE) & (states["weight"] > 0)).sum())
            found.oldest = float(np.fmin.reduce(states["time"], initial=found.oldest))
            found.samples.update(np.unique(states["sample"][is_there & ~marks]).tolist())

    def _find_ids(self, request: Request, selection: Selection, found: _Found) -> None:
        """Those that no stored event has matched may have an early label, or be forgotten."""
        assert self.joiner
        keys, missing = keys_of(selection.ids), []
        labelled, earlier = stored.with_labels(self.joiner, keys), set(self._keys.tolist())
        is_narrowed = request.has_span or request.where
        for name, key in zip(selection.ids, keys.tolist(), strict=True):
            if key not in found.keys and not is_narrowed:
                found.is_repeat |= key in earlier
                if key in labelled or key in earlier:
                    found.keys.add(key)
                else:
                    missing.append(name)
        if missing:
            older = f" Older records {_BY_SOURCE}." * bool(found.unstored)
            found.warnings.append(f"No kept event has the id {shown(missing)[1:-1]}.{older}")

    def _find_others(
        self, request: Request, given: GivenRecords, digest: int, found: _Found
    ) -> None:
        """The given records that are not in the store."""
        left, records = given.left(), self.model.learner.records
        keys = np.array([each.key for each in left], np.int64)
        known = stored.known_ids(self.joiner, keys) if self.joiner else {}
        labelled = stored.with_labels(self.joiner, keys) if self.joiner else set()
        # Once the model has as many records as before, they may have been learned anew.
        was_done = digest in self._requests and (request.erase or records < self._requests[digest])
        earlier = set(self._keys.tolist())
        for each in left:
            is_known = (each.key, each.content) in known
            if (was_done or each.key in earlier) and not (is_known or request.again):
                found.earlier.append(each)
            elif each.label is not None and (each.content or not each.key):
                found.subtracted.append(each)
            elif each.key not in labelled:
                text = given.text_of(each).decode(errors="replace")
                raise SettingsError(
                    f"The record {shown(text)} is not among the kept events, so it needs its "
                    "features and the label that it was learned with. Nothing was taken back."
                )
            found.keys |= {each.key} - {0}
        if len(found.subtracted) > found.unstored and self.joiner:
            raise SettingsError(
                f"That was never learned: {len(found.subtracted):,} of the records are not among "
                f"the kept events, and the model has {found.unstored:,} others. Nothing was taken "
                "back. Give each record as it was learned, or only its id."
            )
        if found.earlier:
            found.is_repeat = True
            found.warnings.append(
                f"{len(found.earlier):,} of the records had been forgotten before, and were not "
                "subtracted. If the model has learned them once more, add --again."
            )
        if given.unread:
            found.warnings.append(f"{len(given.unread):,} were skipped, as `learn` refuses them.")

    def _labels(self, found: _Found) -> bool:
        keys = np.array([*found.keys], np.int64)
        return bool(self.joiner and stored.with_labels(self.joiner, keys))

    def _prune_repeats(self, before: dict[int, Record], found: _Found) -> None:
        """A repeat of an event was sampled too, although it was never stored or learned."""
        learner = self.model.learner
        schema, evidence = learner.schema, learner.evidence
        owned = found.samples | set(evidence.learned[:, 0].astype(int).tolist())
        theirs = {
            repr(schema.read(record)[:3])
            for n, record in before.items()
            if n not in evidence.records
        }
        repeats = [
            number
            for number, record in evidence.records.items()
            if number not in owned and repr(schema.read(record)[:3]) in theirs
        ]
        if repeats:
            (rows := blank_rows(len(repeats), schema)).steps["sample"] = repeats
            learner.prune(rows)
        if self.joiner:
            self.joiner.follow(schema, learner.schema)
            learner.model.recount()

    def _note(self, request: Request, digest: int, found: _Found) -> Array:
        """Have the next snapshot remember the request. Returns all the keys not yet erased."""
        requests, keys = self._requests, np.append(self._keys, np.array([*found.keys], np.int64))
        before = requests.pop(digest, 0) * (not found.subtracted)
        requests[digest] = before or self.model.learner.records + len(found.subtracted)
        state = {
            "requests": np.array(list(requests.items())[-_REQUESTS:], np.int64),
            "keys": keys[:0] if request.erase else keys[-_KEYS:],
        }
        self.checkpointer.progress = self.checkpointer.progress.replace(forgotten=state)
        return keys

    def _erase_rejected(self, is_theirs: Select) -> int:
        def select(line: bytes) -> bool:
            with contextlib.suppress(ValueError, KeyError):  # a crash has cut the line
                line = str(msgspec.json.decode(line, type=dict)["record"]).encode()
            return is_theirs(line)

        store = self.model.writer.directory.store
        with explained(f"erase the refused records in {store.rejected}"):
            return store.remove_rejected(select)

    def _erase_history(self, is_theirs: Select) -> list[str]:
        """Returns a warning if the directory has files of the user's."""
        writer = self.model.writer
        writer.remove_history()
        with explained(f"erase the journal of {writer.directory}"):
            self.erase_journals(self.checkpointer.progress.positions, is_theirs)
        others = sorted(
            name
            for name in (path.name for path in writer.directory.path.iterdir())
            if not (name in _OWN_FILES or is_rejected(name) or name.startswith("journal"))
            and not name.endswith(".snapshot")
        )
        cause = f"Nothing was erased from {shown(others)[1:-1]}, which the model does not own."
        return [cause] if others else []


@contextlib.contextmanager
def _refusing() -> Iterator[None]:
    """Around the steps that change nothing if they fail."""
    try:
        yield
    except (SettingsError, RecordError) as error:
        raise NotForgottenError(str(error)) from None


def _raw_test(selection: Selection, given: GivenRecords | None, found: _Found) -> Select:
    @functools.cache
    def signatures() -> set[frozenset[str]]:
        texts = [*given.unread, *given.texts()] if given else []
        return set(map(selection.signature, texts))

    return lambda text: (
        selection.may_name(text, found.keys) or selection.signature(text) in signatures()
    )


def _erase_examples(schema: Schema) -> None:
    """The reason for a final kind may quote a value, and nothing tells whose it was."""
    for name in schema.reasons.keys() - schema.sample.fields.keys():
        schema.reasons[name] = schema.reasons[name].partition(": ")[0]


def _nothing(found: _Found) -> str:
    if found.is_repeat:
        return "Those records have been forgotten already, so nothing was changed."
    return "No record matches, so nothing was changed."


def _too_old(found: _Found) -> str:
    if math.isinf(found.oldest):
        return f"Records that are older than the kept events {_BY_SOURCE}."
    oldest = datetime.fromtimestamp(max(found.oldest, 0), UTC)
    return f"The oldest kept event is of {oldest:%FT%TZ}. Older records {_BY_SOURCE}."

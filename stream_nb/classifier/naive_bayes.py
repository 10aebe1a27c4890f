"""The public model."""

import copy
import os
import threading
from collections.abc import Mapping
from typing import Any

from stream_nb.classifier.queue import Queue
from stream_nb.errors import RecordError, SettingsError
from stream_nb.learner.explanation import explain
from stream_nb.learner.learner import Learner, advised
from stream_nb.learner.reconfigure import change_settings
from stream_nb.learner.summary import summarise
from stream_nb.native.arrays import NONE, Array
from stream_nb.pipeline.checkpoint import Checkpoint
from stream_nb.records.schema import Record, Schema
from stream_nb.records.values import to_weight
from stream_nb.settings import Settings
from stream_nb.snapshots.directory import ModelDirectory

_MAX_ALIASES = 1024


class NaiveBayes:
    """A Naive Bayes classifier that learns one record at a time. Threads may share it.

    `fields` declares kinds by field name; the others are inferred. docs/settings.md lists the other
    settings, such as `alpha`, `half_life`, `costs` and `min_confidence`.

    >>> model = NaiveBayes(fields={"body": "text"})
    >>> model.learn_one({"body": "win a prize", "country": "DE"}, "spam")
    >>> model.learn_one({"body": "see you at noon", "country": "FR"}, "ham")
    >>> model.predict_one({"body": "a prize!"})
    'spam'
    """

    def __init__(self, fields: Mapping[str, Any] | None = None, **settings: Any) -> None:
        schema = Schema(Settings.parse({"fields": fields or {}, **settings}))
        self._start(Checkpoint(Learner(schema)))

    @property
    def fields(self) -> dict[str, str]:
        """Each field's kind, declared or inferred. One that is set aside is `ignored`."""
        return {name: field.kind for name, field in self._learner.schema.fields.items()}

    @property
    def classes(self) -> list[Any]:
        """The labels, in the order in which they were first learned."""
        return list(self._learner.classes.labels)

    @property
    def records(self) -> int:
        """How many records have been learned."""
        with self._lock:
            return self._flushed().records

    def learn_one(self, x: Record, y: Any, w: float = 1.0) -> None:
        """Learn a record with label `y` and weight `w`. With a missing label it does nothing."""
        if type(w) is not float or not 0.0 < w <= 1.0:
            w = to_weight(w)
        self._lock.acquire()  # `with` would add a tenth to the time of this call
        try:
            try:
                c = self._aliases[y]
            except (KeyError, TypeError):
                c = NONE
            if c == NONE or not w or not self._queue.put_plain(x, c, NONE, w):
                self._learn_any(x, y, w)
        finally:
            self._lock.release()

    def predict_proba_one(self, x: Record) -> dict[Any, float]:
        """The posterior of each class. It is empty before the first label."""
        with self._lock:
            queue = self._queue
            if not queue.put_plain(x, NONE, 0, 1.0):
                self._score_any(x)
            return dict(zip(self._labels, queue.scores[0].tolist()[0]))  # noqa: B905 - for speed

    def predict_one(self, x: Record) -> Any:
        """The class of least expected loss. None before the first label, or when abstaining."""
        with self._lock:
            if not self._queue.put_plain(x, NONE, 0, 1.0):
                self._score_any(x)
            choice = self._queue.scores.choices[0]
            return None if choice == NONE else self._labels[choice]

    def explain_one(self, x: Record, against: Any = None) -> dict[str, Any]:
        """Each field's and token's share of the log-odds of the prediction over another class."""
        with self._lock:
            learner = self._flushed()
            other = NONE if against is None else learner.classes.find(against)
            if against is not None and other == NONE:
                raise SettingsError(f"{against!r} is not a class. They are: {self._labels}.")
            return explain(learner, learner.schema.read(x), self._labels, other)

    def learn_many(self, X: Any, y: Any, w: Any = None) -> None:
        """Learn the rows of a table in order. If one is refused, none is learned."""
        from stream_nb.classifier.tables import learn_table

        with self._lock:
            learner = self._flushed()
            schema, classes = learner.schema, len(learner.classes)
            try:
                learn_table(learner, X, y, w)
            finally:  # also after Ctrl-C: the loops trust the queue's arrays to be wide enough
                if learner.schema is not schema or len(learner.classes) != classes:
                    self._renew_queue()

    def predict_proba_many(self, X: Any) -> Any:
        """A table of the kind given, with a column for each label, in the order of `classes`."""
        from stream_nb.records import answers

        probabilities, _, labels = self._score_many(X)
        return answers.probabilities_like(X, probabilities, labels)

    def predict_many(self, X: Any) -> Any:
        """A series, array or list, to match the kind of table given."""
        from stream_nb.records import answers

        _, choices, labels = self._score_many(X)
        return answers.predictions_like(X, choices, labels)

    def merge(self, other: "NaiveBayes") -> "NaiveBayes":
        """A new model that has seen the records of both. Neither of them changes."""
        if not isinstance(other, NaiveBayes):
            raise TypeError(f"Only another NaiveBayes can be merged, not {type(other).__name__}.")
        theirs = copy.copy(other)  # so that no two locks are ever held at once
        with self._lock:
            return self._of(self._checkpoint().merged(theirs._checkpoint()))

    def configure(self, reset: tuple[str, ...] = (), **settings: Any) -> None:
        """Change smoothing or decision settings. The fields in `reset` start afresh."""
        with self._lock:
            change_settings(self._flushed(), settings, [reset] if isinstance(reset, str) else reset)
            self._renew_queue()

    def inspect(self, top: int = 10) -> dict[str, Any]:
        """What the model has learned, as `stream-nb inspect --json` shows it."""
        with self._lock:
            return summarise(self._flushed(), top)

    def save(self, directory: str | os.PathLike[str]) -> None:
        """Add a snapshot to a model directory, such as the commands use."""
        with self._lock, ModelDirectory(directory).writer() as writer:
            writer.publish(self._checkpoint().state())

    @classmethod
    def load(cls, directory: str | os.PathLike[str]) -> "NaiveBayes":
        """The newest whole snapshot of a model directory."""
        return cls._of(Checkpoint.from_state(ModelDirectory(directory).load().state))

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            state = self._flushed().state_with_labels(copied=True)
            return state | {"progress": self._progress.state()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._start(Checkpoint.from_state(copy.deepcopy(state)))

    def __repr__(self) -> str:
        sizes = f"{len(self.classes):,} classes, {len(self.fields):,} fields"
        return f"<NaiveBayes: {self.records:,} records, {sizes}>"

    @classmethod
    def _of(cls, checkpoint: Checkpoint) -> "NaiveBayes":
        model = cls.__new__(cls)
        model._start(checkpoint)
        return model

    def _start(self, checkpoint: Checkpoint) -> None:
        self._learner, self._progress = checkpoint
        self._labels = self._learner.classes.labels
        self._lock = threading.Lock()
        self._renew_queue()

    def _renew_queue(self) -> None:
        self._queue = Queue(self._learner)
        self._aliases: dict[Any, int] = {}  # labels as given, whose class is known

    def _flushed(self) -> Learner:
        self._queue.flush()
        return self._learner

    def _checkpoint(self) -> Checkpoint:
        return Checkpoint(self._flushed(), self._progress)

    def _learn_any(self, x: Record, y: Any, w: float) -> None:
        learner = self._learner
        try:
            record, schema = learner.schema.read_to_learn(x, y)
        except RecordError as error:
            raise advised(error, learner.schema) from None
        if record.label is None or not (weight := to_weight(w * record.weight)):
            return
        if not len(learner.classes):
            schema.check_first(x)
        c = learner.classes.find(record.label)
        if c == NONE or schema is not learner.schema:
            self._flushed().classes.add([record.label])
            learner.configure(schema)
            self._renew_queue()
            c = learner.classes.find(record.label)
        if len(self._aliases) < _MAX_ALIASES:
            self._aliases[y] = c
        self._queue.put(record, c, NONE, weight)

    def _score_any(self, x: Record) -> None:
        try:
            record = self._learner.schema.read(x)
        except RecordError as error:
            raise advised(error, self._learner.schema) from None
        self._queue.put(record, NONE, 0, 1.0)

    def _score_many(self, X: Any) -> tuple[Array, Array, list[Any]]:
        from stream_nb.classifier.tables import score_table

        with self._lock:
            return *score_table(self._flushed(), X), self.classes

"""The public model."""

import contextlib
import copy
import logging
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from stream_nb.classifier.locks import fork_safe_lock
from stream_nb.classifier.misfits import Misfits
from stream_nb.classifier.python_messages import python_cures, reword_logs
from stream_nb.classifier.tables import (
    FieldWarnings,
    learn_table,
    log_posteriors,
    score_table,
    sorted_classes,
    unlearn_table,
)
from stream_nb.errors import RecordError, SettingsError, SnapshotError
from stream_nb.learner.explanation import explain
from stream_nb.learner.learner import Learner, advised
from stream_nb.learner.reconfigure import change_settings
from stream_nb.learner.summary import summarise
from stream_nb.learner.unlearning import still_kept
from stream_nb.native.arrays import NONE, Array
from stream_nb.pipeline.checkpoint import Checkpoint
from stream_nb.records import frames
from stream_nb.records.batch import Distinct
from stream_nb.records.row_buffer import RowBuffer, learning_step
from stream_nb.records.schema import Record, Schema
from stream_nb.records.values import to_weight
from stream_nb.settings import Settings
from stream_nb.snapshots.attachments import Attachments, MissingFileError
from stream_nb.snapshots.directory import ModelDirectory

log = logging.getLogger(__name__)
reword_logs()

# The settings that can change after learning.
TUNABLE = ("alpha", "prior_alpha", "priors", "costs", "min_confidence", "memory")

_CACHED_LABELS = 1024
_ONE = 1.0  # the default weight, which needs no check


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

    @python_cures
    def __init__(self, fields: Mapping[str, Any] | None = None, **settings: Any) -> None:
        schema = Schema(Settings.parse({"fields": fields or {}, **settings}))
        self._start(Checkpoint(Learner(schema)), {})

    @property
    def fields(self) -> dict[str, str]:
        """Each field's kind, declared or inferred. One that is set aside is `ignored`.

        >>> model = NaiveBayes({"body": "text"})
        >>> model.learn_one({"body": "hello", "amount": 12.5}, "ham")
        >>> model.fields
        {'body': 'text', 'amount': 'numeric'}
        """
        return {name: field.kind for name, field in self._learner.schema.fields.items()}

    @property
    def classes(self) -> list[Any]:
        """The labels, sorted as scikit-learn sorts them. Columns of probabilities follow them.

        >>> model = NaiveBayes()
        >>> model.learn_many([{}, {}, {}], ["spam", "ham", "Spam"])
        >>> model.classes
        ['ham', 'spam']
        """
        classes = self._learner.classes
        return [classes.labels[c] for c in sorted_classes(classes)]

    @property
    def records(self) -> int:
        """How many records have been learned.

        >>> model = NaiveBayes()
        >>> model.learn_many([{}, {}, {}], ["spam", None, "ham"])
        >>> model.records
        2
        """
        with self._lock:
            return self._flushed().records

    @property
    def misfits(self) -> dict[str, dict[str, Any]]:
        """By field, the values that this object left out since they did not fit an inferred kind.

        >>> model = NaiveBayes()
        >>> model.learn_one({"postcode": 94110}, "ok")
        >>> model.predict_one({"postcode": "SW1A"})
        'ok'
        >>> model.misfits["postcode"]
        {'count': 1, 'latest': [('a query', "field 'postcode': 'SW1A' is not a number")]}
        """
        with self._lock:
            return copy.deepcopy(self._misfits.by_field)

    def learn_one(self, x: Record, y: Any, w: float = _ONE) -> None:
        """Learn a record with label `y` and weight `w`. With a missing label it is not learned.

        A value that does not fit a declared kind raises RecordError, and nothing changes.

        >>> model = NaiveBayes()
        >>> model.learn_one({"amount": 12.5}, "ok", w=3)
        >>> model.learn_one({"amount": 950.0}, "fraud")
        >>> model.inspect()["classes"]
        {'ok': 3.0, 'fraud': 1.0}
        """
        self._lock.acquire()  # `with` would add a tenth to the time of this call
        try:
            try:
                c, step = self._class_cache[type(y)][y]
            except (KeyError, TypeError):
                c = NONE
            if w is _ONE:
                if c != NONE and self._buffer.add_step(x, step):
                    return
            else:
                w = w if type(w) is float and 0.0 < w <= 1.0 else to_weight(w)
                if c != NONE and w and self._buffer.add_flat(x, c, NONE, w):
                    return
            self._learn(x, y, w)
        finally:
            self._lock.release()

    def unlearn_one(self, x: Record, y: Any, w: float = _ONE) -> None:
        """Take back a record, as if `learn_one` had never been given it.

        One that was plainly never learned raises RecordError, and nothing changes.

        >>> model = NaiveBayes({"body": "text"})
        >>> model.learn_many([{"body": "your invoice"}, {"body": "win cash"}], ["spam", "spam"])
        >>> model.unlearn_one({"body": "your invoice"}, "spam")
        >>> model.learn_one({"body": "your invoice"}, "ham")
        >>> model.predict_one({"body": "invoice"})
        'ham'
        """
        self._unlearn([x], Distinct([y], np.zeros(1, np.int64)), np.array([to_weight(w)]))

    def predict_proba_one(self, x: Record) -> dict[Any, float]:
        """The posterior of each class. It is empty before the first label.

        >>> model = NaiveBayes()
        >>> model.learn_many([{"country": "DE"}, {"country": "XX"}], ["ok", "fraud"])
        >>> {c: round(p, 2) for c, p in model.predict_proba_one({"country": "XX"}).items()}
        {'ok': 0.33, 'fraud': 0.67}
        """
        self._lock.acquire()
        try:
            buffer = self._buffer
            if not buffer.add_flat(x, NONE, 0, 1.0):
                self._score(x)
            return dict(zip(self._labels, buffer.posterior.tolist()))  # noqa: B905 - for speed
        finally:
            self._lock.release()

    def predict_one(self, x: Record) -> Any:
        """The class of least expected loss. None before the first label, or when abstaining.

        >>> model = NaiveBayes(min_confidence=0.6)
        >>> model.learn_many([{"country": "DE"}, {"country": "XX"}], ["ok", "fraud"])
        >>> model.predict_one({"country": "XX"}), model.predict_one({"country": "FR"})
        ('fraud', None)
        """
        with self._lock:
            if not self._buffer.add_flat(x, NONE, 0, 1.0):
                self._score(x)
            choice = self._buffer.scores.choices[0]
            return None if choice == NONE else self._labels[choice]

    @python_cures
    def explain_one(self, x: Record, against: Any = None) -> dict[str, Any]:
        """Each field's and token's share of the log-odds of the prediction over another class.

        That class is the runner-up, unless `against` names one.

        >>> model = NaiveBayes({"body": "text"})
        >>> model.learn_many([{"body": "win cash"}, {"body": "at noon"}], ["spam", "ham"])
        >>> why = model.explain_one({"body": "win"})
        >>> why["for"], why["against"], round(why["tokens"]["body"]["win"], 2)
        ('spam', 'ham', 0.69)
        """
        with self._lock:
            learner = self._flushed()
            other = NONE if against is None else learner.classes.find(against)
            if against is not None and other == NONE:
                raise SettingsError(f"{against!r} is not a class. They are: {self._labels}.")
            return explain(learner, learner.schema.read(x), self._labels, other)

    @python_cures
    def learn_many(self, X: Any, y: Any, w: Any = None) -> None:
        """Learn the rows of a table in order. If one is refused, none is learned.

        `X` is a pandas, polars or Arrow table, a numpy matrix or a list of dicts. `y` has a label
        for each row, and `w` a weight.

        >>> import polars as pl
        >>> model = NaiveBayes()
        >>> model.learn_many(pl.DataFrame({"length": [1.4, 1.3, 4.7]}), ["a", "a", "b"])
        >>> model
        <NaiveBayes: 3 records, 2 classes, 1 fields>
        """
        X = frames.checked(X)
        targets = frames.to_targets(y, len(X))
        weights = None if w is None else frames.to_weights(w, len(X))
        with self._lock:
            learner = self._flushed()
            schema, classes = learner.schema, len(learner.classes)
            try:
                learn_table(learner, X, targets, weights, self._misfits)
            finally:  # also after Ctrl-C: the loops trust the buffer's arrays to be wide enough
                if learner.schema is not schema or len(learner.classes) != classes:
                    self._renew_buffer()
            self._warnings.of_absent(learner.schema, X)

    @python_cures
    def unlearn_many(self, X: Any, y: Any, w: Any = None) -> None:
        """Take back the rows of a table, given as to `learn_many`. If one is refused, all stay.

        >>> model = NaiveBayes()
        >>> model.learn_many([{"length": 1.4}, {"length": 1.3}, {"length": 4.7}], ["a", "a", "b"])
        >>> model.unlearn_many([{"length": 4.7}, {"length": 1.4}], ["b", "a"])
        >>> model
        <NaiveBayes: 1 records, 1 classes, 1 fields>
        """
        X = frames.checked(X)
        targets = frames.to_targets(y, len(X))
        self._unlearn(X, targets, None if w is None else frames.to_weights(w, len(X)))

    def predict_proba_many(self, X: Any) -> Any:
        """A table of the kind given, with a column for each of `classes`, in that order.

        >>> import polars as pl
        >>> model, X = NaiveBayes(alpha=0), pl.DataFrame({"country": ["DE", "XX"]})
        >>> model.learn_many(X, ["ok", "fraud"])
        >>> model.predict_proba_many(X).to_dicts()
        [{'fraud': 0.0, 'ok': 1.0}, {'fraud': 1.0, 'ok': 0.0}]
        """
        probabilities, _, labels = self._score_many(X := frames.checked(X))
        return frames.probabilities_like(X, probabilities, labels)

    def predict_many(self, X: Any) -> Any:
        """A series, array or list of predictions, to match the kind of table given.

        >>> import numpy as np
        >>> model = NaiveBayes()
        >>> model.learn_many(np.array([[1.0], [2.0], [8.0], [9.0]]), [0, 0, 1, 1])
        >>> model.predict_many(np.array([[1.5], [7.0]]))
        array([0, 1])
        """
        _, choices, labels = self._score_many(X := frames.checked(X))
        return frames.predictions_like(X, choices, labels)

    @python_cures
    def merge(self, other: "NaiveBayes") -> "NaiveBayes":
        """A new model that has seen the records of both. Neither of them changes.

        >>> north, south = NaiveBayes(), NaiveBayes()
        >>> north.learn_one({"country": "DE"}, "ok")
        >>> south.learn_one({"country": "XX"}, "fraud")
        >>> north.merge(south).classes
        ['fraud', 'ok']
        """
        if not isinstance(other, NaiveBayes):
            raise TypeError(f"Only another NaiveBayes can be merged, not {type(other).__name__}.")
        theirs = copy.copy(other)  # so that no two locks are ever held at once
        with self._lock:
            merged, stored = self._checkpoint().merged(theirs._checkpoint()), dict(self._stored)
        for address, number in theirs._stored.items():
            stored[address] = max(number, stored.get(address, 0))
        return self._of(merged, stored)

    @python_cures
    def configure(self, reset: tuple[str, ...] = (), **settings: Any) -> None:
        """Change smoothing or decision settings. The fields in `reset` start afresh.

        >>> model = NaiveBayes()
        >>> model.learn_one({"postcode": 94110}, "ok")
        >>> model.configure(reset=("postcode",), fields={"postcode": "categorical"}, alpha=0.5)
        >>> model.fields
        {'postcode': 'categorical'}
        """
        with self._lock:
            change_settings(self._flushed(), settings, [reset] if isinstance(reset, str) else reset)
            self._renew_buffer()

    def inspect(self, top: int = 10) -> dict[str, Any]:
        """What the model has learned, as `stream-nb inspect --json` shows it.

        Of a field's values and tokens, only the `top` ones are listed.

        >>> model = NaiveBayes()
        >>> model.learn_many([{"amount": 10}, {"amount": 20}], ["ok", "ok"])
        >>> model.inspect()["fields"]["amount"]["classes"]["ok"]["mean"]
        15.0
        """
        with self._lock:
            return summarise(self._flushed(), top)

    @python_cures
    def save(self, directory: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Add this model to a model directory, such as the commands use, as its newest snapshot.

        If the directory has had another snapshot since this model was loaded from it or saved to
        it, what that one learned would be dropped. That raises SnapshotError, unless `overwrite`.

        >>> model = NaiveBayes()
        >>> model.learn_one({"country": "DE"}, "ok")
        >>> model.save("models/payments")
        """
        place = ModelDirectory(directory)
        with self._lock, place.writer() as writer:
            if not overwrite:
                _check_nothing_newer(place, self._stored.get(place.store.address))
            checkpoint, sources = self._checkpoint(), list(map(ModelDirectory, self._stored))
            try:
                version = writer.publish(checkpoint.state(), sources)
            except MissingFileError:
                log.warning("The model's kept events are gone, so no late label will find them.")
                version = writer.publish(checkpoint.without_events().state())
            self._stored[place.store.address] = version.number

    @classmethod
    @python_cures
    def load(cls, directory: str | os.PathLike[str]) -> "NaiveBayes":
        """The newest whole snapshot of a model directory, which is a folder or `s3://...`.

        >>> NaiveBayes({"body": "text"}).save("models/mail")
        >>> NaiveBayes.load("models/mail").fields
        {'body': 'text'}
        """
        place = ModelDirectory(directory)
        version, state = place.load()
        return cls._of(Checkpoint.from_state(state), {place.store.address: version.number})

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            state = self._flushed().state_with_labels(copied=True)
            return state | {"progress": self._progress.state(), "stored": dict(self._stored)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._start(Checkpoint.from_state(copy.deepcopy(state)), state.get("stored", {}))

    def __repr__(self) -> str:
        sizes = f"{len(self.classes):,} classes, {len(self.fields):,} fields"
        return f"<NaiveBayes: {self.records:,} records, {sizes}>"

    @classmethod
    def _of(cls, checkpoint: Checkpoint, stored: Mapping[str, int] = {}) -> "NaiveBayes":
        model = cls.__new__(cls)
        model._start(checkpoint, stored)
        return model

    def _start(self, checkpoint: Checkpoint, stored: Mapping[str, int]) -> None:
        self._learner, self._progress = checkpoint
        self._stored = dict(stored)  # by directory, the last snapshot that this model builds on
        self._labels = self._learner.classes.labels
        self._lock = fork_safe_lock()
        self._misfits = Misfits()
        self._warnings = FieldWarnings(self._learner.schema)
        self._drop_empty_classes()
        self._renew_buffer()

    def _drop_empty_classes(self) -> None:
        self._progress = Checkpoint(self._learner, self._progress).drop_empty_classes().progress

    def _renew_buffer(self) -> None:
        learner = self._learner
        self._buffer = RowBuffer(learner.schema, len(learner.classes), learner.run)
        # Once kinds are final, the class and the step of each label as it is given. By type, since
        # True and 1 would share a key.
        self._class_cache: dict[type, dict[Any, tuple[int, bytes]]] = {}
        self._warnings.of_set_aside(learner.schema)

    def _flushed(self) -> Learner:
        self._buffer.flush()
        return self._learner

    def _checkpoint(self) -> Checkpoint:
        return Checkpoint(self._flushed(), self._progress)

    @python_cures
    def _learn(self, x: Record, y: Any, w: float) -> None:
        learner = self._learner
        try:
            record, schema = learner.schema.read_to_learn(x, y, w)
        except RecordError as error:
            raise advised(error, learner.schema) from None
        labels = [record.label] if record.label is not None and record.weight else []
        if labels and not len(learner.classes):
            schema.check_times([x])
        c = learner.classes.find(record.label) if labels else NONE
        if (labels and c == NONE) or schema is not learner.schema:
            is_same = schema.fields is learner.schema.fields and not (labels and c == NONE)
            self._class_cache.clear()  # the sample may have opened
            self._flushed().configure(schema, labels)
            if not is_same:
                self._renew_buffer()
            c = learner.classes.find(record.label)
        for misfit in record.misfits:
            self._misfits.add(f"record {self._flushed().records + 1}", misfit, schema)
        if labels:
            cache = self._class_cache.setdefault(type(y), {})
            if len(cache) < _CACHED_LABELS and not schema.sample.is_open:
                cache[y] = c, learning_step(c)
            self._buffer.add(record, c, NONE, record.weight)

    @python_cures
    def _unlearn(self, X: Any, targets: Distinct, weights: Array | None) -> None:
        with self._lock:
            self._check_not_kept(X)
            try:
                unlearn_table(self._flushed(), X, targets, weights)
                self._drop_empty_classes()
            finally:
                self._renew_buffer()

    def _check_not_kept(self, X: Any) -> None:
        """A later label would take a kept event out of its class a second time."""
        state, name = self._progress.joiner, self._learner.settings.roles.get("id")
        if state and name and self._learner.model.unkept:
            from stream_nb.labels.forgetting import is_any_kept

            ids = frames.to_table(X).values(name)
            for address in self._stored:
                with contextlib.suppress(SnapshotError):  # then `save` cannot keep them either
                    if is_any_kept(state, Attachments(ModelDirectory(address).store), ids):
                        raise still_kept()

    @python_cures
    def _score(self, x: Record) -> None:
        try:
            record = self._learner.schema.read(x)
        except RecordError as error:
            raise advised(error, self._learner.schema) from None
        for misfit in record.misfits:
            self._misfits.add("a query", misfit, self._learner.schema)
        self._buffer.add(record, NONE, 0, 1.0)

    @python_cures
    def _score_many(self, X: Any) -> tuple[Array, Array, list[Any]]:
        """The probabilities and the choices, both by the `classes` that come with them."""
        with self._lock:
            probabilities, choices = score_table(self._flushed(), X, self._misfits)
            self._warnings.of_absent(self._learner.schema, X)
            return probabilities, choices, self.classes

    @python_cures
    def _log_proba_many(self, X: Any) -> Array:
        with self._lock:
            return log_posteriors(self._flushed(), X, self._misfits)


def _check_nothing_newer(directory: ModelDirectory, base: int | None) -> None:
    """`base` is the snapshot there that the model builds on. With none, it is another model."""
    last = directory.next_number() - 1
    if base is None and last:
        log.warning(
            "%s held another model, which this one replaces. "
            "`stream-nb rollback --to %d` brings it back.",
            *(directory, last),
        )
    # Only a whole snapshot counts, since `load` passes over damaged ones.
    elif base is not None and last > base and (newest := directory.load().version.number) > base:
        raise SnapshotError(
            f"{directory} is at snapshot {newest}, but this model builds on snapshot {base}, so "
            "saving it would drop what has been learned there since. Load the model again, save "
            "it elsewhere, or pass overwrite=True."
        )

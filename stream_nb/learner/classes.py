"""The classes of a model: numbered as they are first learned, shown as they were first spelled."""

import contextlib
import logging
import re
from collections.abc import Iterable
from itertools import compress
from typing import Any

import numpy as np

from stream_nb.errors import RecordError, SettingsError, StreamNBError
from stream_nb.model.model import Decisions
from stream_nb.native.arrays import NONE
from stream_nb.records import values
from stream_nb.records.rules import LabelRules
from stream_nb.settings import Settings

log = logging.getLogger(__name__)

MAX_CLASSES = 10_000

_STRAY_PUNCTUATION = re.compile(r"""^['"`]+|[.,;:!'"`]+$|(?<=[^\W\d_])[-_ .]+(?=\w)""")


class Classes:
    """The labels that a model knows. A class's number is its position among them."""

    def __init__(self, rules: LabelRules, labels: Iterable[Any] = ()) -> None:
        self._key, self._read = rules.key, rules.read
        self.labels: list[Any] = []
        self.names: list[str] = []  # the labels as text
        self._by_label: dict[Any, int] = {}
        self._by_key: dict[str, int] = {}
        self._by_bare_key: dict[str, int] = {}  # keys without stray punctuation
        for label in labels:
            self._append(label)

    def __len__(self) -> int:
        return len(self.labels)

    def find(self, label: Any) -> int:
        """The class of a label in any spelling, or NONE."""
        found = self._by_label.get(label)
        return self._by_key.get(self._key(label), NONE) if found is None else found

    def add(self, labels: Iterable[Any]) -> None:
        """Add those that are new, in order. If they are too many, none is added."""
        for label in self.check_room(labels):
            if label not in self._by_label:  # True and 1 are one key of a dict of probabilities
                self._warn_if_near_duplicate(label)
                self._append(label)

    def truncate(self, size: int) -> None:
        """Forget all but the first `size` classes."""
        del self.labels[size:], self.names[size:]
        self._by_label, self._by_key, self._by_bare_key = (
            {name: c for name, c in index.items() if c < size}
            for index in (self._by_label, self._by_key, self._by_bare_key)
        )

    def keep(self, wanted: Iterable[bool]) -> None:
        """Forget all but the wanted classes, which move up."""
        labels = list(compress(self.labels, wanted))
        self.truncate(0)
        for label in labels:
            self._append(label)

    def has_room(self, new: int) -> bool:
        return len(self) + new <= MAX_CLASSES

    def unknown(self, labels: Iterable[Any]) -> dict[str, Any]:
        """The first spelling of each label that is not a class yet, by its key and in order."""
        new: dict[str, Any] = {}
        for label in labels:
            if self.find(label) == NONE:
                new.setdefault(self._key(label), label)
        return new

    def check_room(self, labels: Iterable[Any]) -> list[Any]:
        """Those that are new, if they keep the model within `MAX_CLASSES`."""
        new = self.unknown(labels)
        if not self.has_room(len(new)):
            raise StreamNBError(
                f"There are more than {MAX_CLASSES:,} classes, such as "
                f"{values.shown(list(new.values()))}. The label is probably an identifier or a "
                "measurement: choose a field that names a class, or list the classes (--classes)."
            )
        return list(new.values())

    def decisions(self, settings: Settings) -> Decisions:
        """The fixed priors and the costs of these classes, and which is the default."""
        default = None
        with contextlib.suppress(RecordError):  # whoever gives events that label refuses it
            default = self._read(settings.default_label)
        number = NONE if default is None else self.find(default)
        return Decisions(self._priors(settings), self._costs(settings), number)

    def stored(self) -> list[Any]:
        """The labels for a snapshot, which keeps text, numbers and truth values as they are."""
        labels = (label.item() if isinstance(label, np.generic) else label for label in self.labels)
        return [
            label if type(label) in (int, bool) or _is_finite_float(label) else name
            for label, name in zip(labels, self.names, strict=True)
        ]

    def _append(self, label: Any) -> None:
        index, key = len(self), self._key(label)
        self._by_label[label] = self._by_key[key] = index
        self._by_bare_key.setdefault(_STRAY_PUNCTUATION.sub("", key), index)
        self.labels.append(label)
        self.names.append(values.spelling(label) or "")

    def _warn_if_near_duplicate(self, label: Any) -> None:
        similar = self._by_bare_key.get(_STRAY_PUNCTUATION.sub("", self._key(label)))
        if similar is not None:
            new, old = values.spelling(label), self.names[similar]
            log.warning(
                "The new class %r differs from %r only by punctuation. "
                "If they are the same, learn with --label-map %r.",
                *(new, old, f"{new}={old}"),
            )

    def _priors(self, settings: Settings) -> Any:
        if not isinstance(settings.priors, dict):
            return np.ones(len(self) if settings.priors else 0)
        priors = np.zeros(len(self))
        for name, prior in settings.priors.items():
            if (c := self.find(name)) != NONE:
                priors[c] = prior
        if not priors.all():
            missing = self.names[priors.argmin()]
            raise SettingsError(f"The class {missing!r} has no prior. Add it to the priors.")
        return priors

    def _costs(self, settings: Settings) -> Any:
        if not settings.costs:
            return np.zeros((0, 0))
        costs = np.ones((len(self), len(self)))
        np.fill_diagonal(costs, 0.0)
        for actual, row in settings.costs.items():
            for predicted, cost in row.items():
                if NONE not in (cell := (self.find(actual), self.find(predicted))):
                    costs[cell] = cost
        return costs


def _is_finite_float(label: Any) -> bool:
    return type(label) is float and bool(np.isfinite(label))

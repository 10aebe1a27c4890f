"""The records that a learner keeps while kinds are provisional, and how it learned each."""

import base64
from collections import defaultdict
from collections.abc import Mapping

import msgspec
import numpy as np

from stream_nb.model.rows import FADED, FINAL, PROVISIONAL, SETTLES, Rows
from stream_nb.native.arrays import NONE, Array
from stream_nb.records.batch import blank_rows, with_records
from stream_nb.records.schema import Record, Schema
from stream_nb.records.values import Localised, Numeral

_LEARNED = ["sample", "label", "weight", "time", "outcome", "gain"]  # of a step
_TIME, _OUTCOME = 3, 4
_NUMERAL, _LOCALISED = range(2)


class Evidence:
    """With it, a field whose kind changes can be learned again."""

    def __init__(self) -> None:
        self.records: dict[int, Record] = {}  # by their numbers, also those that wait for a label
        self._learned = [np.zeros((0, len(_LEARNED)))]  # in blocks, so that adding is quick

    @property
    def learned(self) -> Array:
        """A row for each time that one was learned. Its gain has faded as the model's has."""
        self._learned = [np.concatenate(self._learned)]
        return self._learned[0]

    def add(self, steps: Array, latest: Mapping[int, Record]) -> None:
        """Call when the model has run over these steps."""
        fading, rows = steps["rescale"], np.flatnonzero(steps["sample"])
        numbers = steps["sample"][rows].tolist()
        self.records.update((n, latest[n]) for n in numbers if n in latest)
        rows = rows[np.array([n in self.records for n in numbers], np.bool_)]
        rows = rows[steps["label"][rows] != NONE]
        new = np.column_stack([steps[name][rows] for name in _LEARNED])
        if (fading != 1.0).any():
            later = np.append(np.cumprod(fading[::-1])[::-1], 1.0)
            self.learned[:, -1] *= later[0]
            new[:, -1] *= later[rows + 1]
        amends = (new[:, 2] < 0) | (new[:, _OUTCOME] == SETTLES)
        self._learned += [new[~amends]] if len(new) else []
        if amends.any():
            self._amend(new[amends])

    def renumber(self, classes: Array) -> None:
        """`classes` has each class's new number."""
        learned = self.learned
        learned[:, 1] = classes[learned[:, 1].astype(int)]

    def rows(self, schema: Schema) -> Rows:
        """The learned records as a schema types them."""
        learned = self.learned
        records = [schema.read(self.records[n]) for n in learned[:, 0].astype(int).tolist()]
        rows = with_records(blank_rows(len(records), schema), np.arange(len(records)), records)
        for name, column in zip(_LEARNED, learned.T, strict=True):
            rows.steps[name] = column
        if schema.settings.half_life is not None:
            rows.steps["gain"] *= rows.steps["gain"] >= FADED
        return rows

    def trimmed(self, schema: Schema) -> "Evidence":
        """Without what the schema has no more need of."""
        result, sample = Evidence(), schema.sample
        for number, record in self.records.items() if sample.is_open else ():
            if (kept := sample.kept(record, schema.names, schema.features)) or sample.is_complete:
                result.records[number] = kept
        result._learned = [self.learned[np.isin(self.learned[:, 0], list(result.records))]]
        return result

    def moved(self, first: int, classes: Array, scale: float) -> "Evidence":
        """For another model: numbered from `first`, with its classes and its unit of weight."""
        result, learned = Evidence(), self.learned.copy()
        result.records = dict(enumerate(self.records.values(), first))
        numbers = dict(zip(self.records, result.records, strict=True))
        learned[:, 0] = [numbers[n] for n in learned[:, 0].astype(int).tolist()]
        learned[:, 1], learned[:, -1] = classes[learned[:, 1].astype(int)], learned[:, -1] * scale
        result._learned = [learned]
        return result

    def merge(self, other: "Evidence", scale: float) -> None:
        """Add evidence that has been `moved` here. `scale` is for our own weights."""
        self.learned[:, -1] *= scale
        self.records |= other.records
        self._learned.append(other.learned)

    def state(self) -> str:
        """As text, which a snapshot's header can hold."""
        parts = self.records, self.learned.astype("<f8").tobytes(), len(_LEARNED)
        return base64.b64encode(msgspec.msgpack.encode(parts, enc_hook=_packed)).decode()

    def restore(self, state: str, by_time: bool) -> None:
        records, learned, *width = msgspec.msgpack.decode(
            base64.b64decode(state), ext_hook=_unpacked
        )
        learned = np.frombuffer(learned, "<f8").reshape(-1, width[0] if width else 5)
        if not width:  # format 2 has no outcomes, and its times are always seconds
            learned = np.insert(learned, _OUTCOME, FINAL, axis=1)
            learned[:, _TIME] = learned[:, _TIME] if by_time else np.nan
        self.records, self._learned = records, [learned]

    def _amend(self, steps: Array) -> None:
        """Take back or settle the oldest entry that matches each, by record, class and weight."""
        learned, gone = self.learned, []
        entries = defaultdict[tuple[float, ...], list[int]](list)
        for i in np.flatnonzero(np.isin(learned[:, 0], steps[:, 0])).tolist():
            entries[tuple(learned[i, :3])].append(i)
        for number, label, weight, _, outcome, _ in steps.tolist():
            if matching := entries[number, label, abs(weight)]:
                if outcome == SETTLES:
                    learned[matching[0], _OUTCOME] = FINAL if weight > 0 else PROVISIONAL
                else:
                    gone.append(matching.pop(0))
        self._learned = [np.delete(learned, gone, axis=0)]


def _packed(text: str) -> msgspec.msgpack.Ext:
    if isinstance(text, Localised):
        return msgspec.msgpack.Ext(_LOCALISED, f"{text.plain}\0{text}".encode())
    return msgspec.msgpack.Ext(_NUMERAL, text.encode())


def _unpacked(code: int, data: memoryview) -> str:
    if code == _NUMERAL:
        return Numeral(data, "utf-8")
    plain, _, text = str(data, "utf-8").partition("\0")
    value = Localised(text)
    value.plain = plain
    return value

"""Which labels are accepted, and what they are renamed to."""

from typing import Any

from stream_nb.errors import RecordError
from stream_nb.records import values
from stream_nb.settings import Settings


class LabelRules:
    """Applies `label_map`, `classes` and fixed `priors` to labels."""

    def __init__(self, settings: Settings) -> None:
        self._case_sensitive = settings.case_sensitive
        self._renamed = {self.key(old): new for old, new in settings.label_map.items()}
        # A class without a fixed prior could never be predicted, so the priors are a list too.
        lists = (settings.classes, settings.priors if isinstance(settings.priors, dict) else ())
        self._lists = [{self.key(name): name for name in names} for names in lists if names]

    def key(self, label: Any) -> str:
        """What all the spellings of a class have in common."""
        return values.key(values.spelling(label) or "", self._case_sensitive)

    def read(self, value: Any) -> Any:
        """The label to learn, in the type that it came in, or None if the record has none."""
        try:
            text = values.spelling(value)
        except RecordError as error:
            raise RecordError(f"the label {error}") from None
        if text is None:
            return None
        if not self._renamed and not self._lists:
            return text if type(value) in _TEXT else value
        if self.key(text) in self._renamed:
            value = text = self._renamed[self.key(text)]
        for allowed in self._lists:
            if self.key(text) not in allowed:
                names = values.shown(list(allowed.values()))
                raise RecordError(f"the label {values.shown(text)} is not one of {names}")
        return values.spelling(text) if type(value) in _TEXT else value


_TEXT = (str, values.Numeral, values.Localised)

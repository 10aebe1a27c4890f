"""Finds out whether the learner would take every record of a request, and changes nothing."""

from typing import Any

from stream_nb.errors import RecordError, SettingsError, StreamNBError
from stream_nb.learner.learner import Learner
from stream_nb.records.batch import TypedRows
from stream_nb.records.encoder import Encoder
from stream_nb.records.inference import SAMPLE
from stream_nb.records.table import Table
from stream_nb.server.replies import BadRecordError, RefusedError


class Vetting:
    """Of requests in order. Each is judged with the fields and classes that those before it add."""

    def __init__(self, learner: Learner) -> None:
        self._learner, self._schema = learner, learner.schema
        self._new_labels: list[Any] = []

    def admit(self, table: Table) -> list[TypedRows]:
        schema, new_labels = self._schema, list(self._new_labels)
        if not schema.settled:
            try:
                schema = schema.settle(table.records(SAMPLE))
            except RecordError as cause:
                raise RefusedError(422, f"The records were refused: {cause}.") from None
            except SettingsError as cause:
                raise RefusedError(422, str(cause)) from None
        typed = []
        for batch in Encoder(table, schema, learning=True).batches():
            typed.append(batch)
            for row, error in batch.rejected:
                raise BadRecordError(row, error, batch.schema)
            schema = batch.schema
            new_labels += self._learner.new_labels(batch)
        roles = schema.settings.roles
        if table.size and not (new_labels or self._learner.records or "id" in roles):
            raise RefusedError(  # else a misspelt label would become a feature for good
                422, f"No record has the label {roles['label']!r}. Check its name, or --label."
            )
        try:
            self._new_labels = self._learner.classes.check_room(new_labels)
        except StreamNBError as error:
            raise RefusedError(422, str(error)) from None
        self._schema = schema
        return typed

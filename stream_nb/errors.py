"""The failures that a user can cause and cure. Each message gives the cause, then the cure."""


class StreamNBError(Exception):
    """The job could not be done. The commands print the message and exit with status 1."""


class SettingsError(StreamNBError, ValueError):
    """A setting is invalid or contradicts the model. The commands exit with status 2."""


class RecordError(StreamNBError, ValueError):
    """A record was refused whole, and changed nothing."""

    def __init__(self, cause: str, field: str | None = None) -> None:
        super().__init__(cause)
        self.field = field  # the one whose value did not fit, if that is the cause


class MisfitError(RecordError):
    """A value did not fit its field's inferred kind. Its record was used without it."""


class SnapshotError(StreamNBError):
    """A model directory cannot be read or written."""

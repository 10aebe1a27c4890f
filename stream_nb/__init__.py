"""A streaming Naive Bayes learner."""

from typing import TYPE_CHECKING, Any

from stream_nb.errors import RecordError, SettingsError, SnapshotError, StreamNBError

if TYPE_CHECKING:
    from stream_nb.classifier.naive_bayes import NaiveBayes
    from stream_nb.classifier.replay import replay

__all__ = ["NaiveBayes", "RecordError", "SettingsError", "SnapshotError", "StreamNBError", "replay"]


def __getattr__(name: str) -> Any:
    """Import the model on first use, so that `stream-nb --help` does not wait for numba."""
    if name == "NaiveBayes":
        from stream_nb.classifier.naive_bayes import NaiveBayes

        return NaiveBayes
    if name == "replay":
        from stream_nb.classifier.replay import replay

        return replay
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

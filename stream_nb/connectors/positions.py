"""The positions of several sources together, as a merge of models needs them."""

from stream_nb.connectors.files import bookmarks as files
from stream_nb.connectors.kafka import bookmark as kafka
from stream_nb.connectors.source import Positions


def merge_positions(ours: Positions, theirs: Positions) -> Positions:
    """What either has read. Files never share a key, and the other positions only grow."""
    counts = {key: max(at, ours.get(key, at)) for key, at in theirs.items() if isinstance(at, int)}
    return theirs | ours | counts | kafka.furthest(ours, theirs)


def share_a_file(ours: Positions, theirs: Positions) -> bool:
    return bool(files.digests_in(ours) & files.digests_in(theirs))


def share_a_stream(ours: Positions, theirs: Positions) -> bool:
    """Whether both have read from one topic, journal or query, though maybe not the same part."""
    return bool((ours.keys() - files.files_in(ours).keys()) & theirs.keys())

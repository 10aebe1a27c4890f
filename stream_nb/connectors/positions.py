"""The positions of several sources together, as a merge of models needs them."""

from stream_nb.connectors.kafka import bookmark as kafka
from stream_nb.connectors.source import Positions


def merge_positions(ours: Positions, theirs: Positions) -> Positions:
    """What either has read. Files never share a key, and the other positions only grow."""
    counts = {key: max(at, ours.get(key, at)) for key, at in theirs.items() if isinstance(at, int)}
    return theirs | ours | counts | kafka.furthest(ours, theirs)


def overlap(ours: Positions, theirs: Positions) -> bool:
    """Whether both have read from one source."""
    return bool(_sources(ours) & _sources(theirs))


def _sources(positions: Positions) -> set[str]:
    """A file is known by the digests of what runs have read of it, and any other by its key."""
    found = set()
    for key, at in positions.items():
        mark = at if isinstance(at, dict) else {}
        found |= {mark.get("digest", key), *(digest for _, digest in mark.get("earlier", ()))}
    return found

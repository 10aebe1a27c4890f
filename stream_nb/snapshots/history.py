"""The versions that a model directory keeps."""

import contextlib
from typing import Any

from stream_nb.errors import SettingsError, SnapshotError
from stream_nb.snapshots.directory import ModelDirectory, Snapshot
from stream_nb.snapshots.format import DamagedError
from stream_nb.snapshots.lineage import Trace


def listing(directory: ModelDirectory) -> list[dict[str, Any]]:
    """Oldest first. Each is checked against its checksum."""
    directory.require_model()
    rows = []
    for version, size in sorted(directory.sizes().items()):
        with contextlib.suppress(FileNotFoundError):  # the writer has just removed it
            row = {"version": version.number, "time": version.time, "bytes": size}
            try:
                rows.append(row | _contents(directory.read(version)))
            except DamagedError:
                rows.append(row | {"records": None, "damaged": True})
    return rows


def _contents(snapshot: Snapshot) -> dict[str, Any]:
    state = snapshot.state
    lineage: dict[str, Any] = {key: state[key] for key in ("made_by", "made_from") if key in state}
    return {
        "records": state["records"],
        "damaged": False,
        **Trace.of(snapshot)._asdict(),
        **lineage,
    }


def older_snapshot(directory: ModelDirectory, number: int) -> Snapshot:
    """One that a user has picked from the listing."""
    kept = {version.number: version for version in directory.versions()}
    if number not in kept:
        numbers = ", ".join(map(str, kept))
        raise SettingsError(f"There is no snapshot {number}. Those kept are: {numbers}.")
    try:
        return directory.read(kept[number])
    except DamagedError as error:
        raise SnapshotError(f"Snapshot {number} is damaged: {error}. Pick another.") from None

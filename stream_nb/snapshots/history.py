"""The versions that a model directory keeps."""

import contextlib
from typing import Any

from stream_nb.errors import SettingsError, SnapshotError
from stream_nb.snapshots.directory import ModelDirectory, Snapshot
from stream_nb.snapshots.format import DamagedError


def listing(directory: ModelDirectory) -> list[dict[str, Any]]:
    """Oldest first. Each is checked against its checksum."""
    directory.require_model()
    rows = []
    for version, size in sorted(directory.sizes().items()):
        with contextlib.suppress(FileNotFoundError):  # the writer has just removed it
            try:
                records = directory.read(version).state["records"]
            except DamagedError:
                records = None
            row = {"version": version.number, "time": version.time, "bytes": size}
            rows.append(row | {"records": records, "damaged": records is None})
    return rows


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

import io
import shutil

import numpy as np
import pytest

from stream_nb.errors import SnapshotError
from stream_nb.snapshots import format as snapshot_format
from stream_nb.snapshots.format import FORMAT_VERSION, DamagedError
from tests.cli import run
from tests.snapshots import write_fixture

SMALL = {"records": 3, "model": {"weights": np.array([1.0, 2.0])}}


def written(state):
    file = io.BytesIO()
    snapshot_format.write(file, state)
    return file.getvalue()


def read(data):
    return snapshot_format.read(io.BytesIO(data))


@pytest.mark.parametrize(
    "array",
    [
        np.array([np.inf, -0.0, 5e-324, np.nan]),
        np.zeros((0, 3)),
        np.zeros((3, 0)),
        np.arange(24).reshape(4, 6)[::2, 1:4],
        np.arange(6, dtype=">i4"),
        np.arange(1_200_000.0).reshape(-1, 3),
    ],
    ids=["extremes", "no rows", "no columns", "a view", "big-endian", "several blocks"],
)
def test_arrays_come_back_as_they_were(array):
    state = read(written({"model": {"part": {"array": array, "after": np.arange(3)}}}))
    found = state["model"]["part"]
    np.testing.assert_array_equal(found["array"], array)
    assert found["array"].flags.writeable
    assert found["after"].tolist() == [0, 1, 2]


def test_a_field_may_have_the_name_that_marks_an_array():
    state = {"settings": {"fields": {"$array": ["<f8", [1]]}}, "model": {}}
    assert read(written(state)) == state


def test_every_cut_and_every_changed_byte_is_noticed():
    data = written(SMALL)
    for n in range(len(data)):
        for damaged in (data[:n], data[:n] + bytes([data[n] ^ 1]) + data[n + 1 :], data + data[n:]):
            with pytest.raises(DamagedError):
                read(damaged)


def test_a_newer_format_asks_for_an_upgrade_and_is_not_passed_over(tmp_path, monkeypatch):
    shutil.copytree(write_fixture.FOLDER / "format-1", tmp_path, dirs_exist_ok=True)
    with monkeypatch.context() as patch:
        patch.setattr(snapshot_format, "FORMAT_VERSION", FORMAT_VERSION + 1)
        data = written(SMALL)
    with pytest.raises(SnapshotError, match="Upgrade"):
        read(data)
    (tmp_path / "00000002-20300101T000000Z.snapshot").write_bytes(data)
    assert "Upgrade stream-nb" in run("inspect", "--model", tmp_path, status=1).stderr


@pytest.mark.parametrize("number", range(1, FORMAT_VERSION + 1))
def test_a_model_of_each_format_opens_and_resumes(tmp_path, number):
    old, new = tmp_path / "old", tmp_path / "new"
    shutil.copytree(write_fixture.FOLDER / f"format-{number}", old)
    answers = []
    for model in (old, new):
        source = write_fixture.learn(model, write_fixture.RECORDS + write_fixture.MORE, tmp_path)
        answers.append([p["probabilities"] for p in run("predict", source, "--model", model).lines])
    assert run("snapshots", "--model", old, "--json").json[-1]["records"] == 5
    assert answers[0] == [pytest.approx(expected, rel=1e-9, abs=0) for expected in answers[1]]

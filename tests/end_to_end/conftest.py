import pytest

from tests.end_to_end.workspace import Workspace


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path)


@pytest.fixture
def other(tmp_path):
    return Workspace(tmp_path / "other")

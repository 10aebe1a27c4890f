"""A new source needs only `read`, and one entry in the table of schemes."""

import pytest

from stream_nb.connectors import endpoints
from stream_nb.connectors.source import Origin, Source, SourceBatch
from stream_nb.records.table import Records
from tests.end_to_end.workspace import lines, records


class Counted(Source):
    def __init__(self, names, _endpoints):
        self.names = names

    def read(self, config):
        for name in self.names:
            size = int(name.removeprefix("count://"))
            yield SourceBatch(Origin(name), Records(list(records(size))), range(size), lambda _: {})


@pytest.fixture(autouse=True)
def scheme(monkeypatch):
    monkeypatch.setitem(endpoints._SOURCES, "count", Counted)


def test_its_records_are_all_learned_beside_those_of_other_sources(workspace):
    sources = "count://25", "count://30", workspace.file(lines(3)), "count://2"
    workspace.run("learn", *sources, *workspace.NO_ID)
    assert workspace.records == 60


def test_its_names_are_checked(workspace):
    result = workspace.run("learn", "count://20", "--label", "nope", status=2)
    assert "There is no label 'nope'" in result.stderr

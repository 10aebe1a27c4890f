"""A date that is written as one number is not taken for an epoch time."""

import pytest

from stream_nb import NaiveBayes, SettingsError
from tests.cli import run
from tests.server.running import running

FADING = "--label", "y", "--time", "day", "--half-life", "7d"
DATES = [20260301, 20260302, 20260415]


@pytest.fixture
def table(tmp_path):
    def table(days):
        (path := tmp_path / "in.csv").write_text("day,x,y\n" + "".join(f"{d},1,a\n" for d in days))
        return path

    return table


@pytest.mark.parametrize("clock", ["", ".0", "1230", "123059"])
def test_dates_stop_a_run_before_it_learns(table, tmp_path, clock):
    source = table([*(f"{day}{clock}" for day in DATES), "", 0])
    said = run("learn", source, *FADING, "--model", tmp_path / "m", status=2).stderr
    assert "2026-03-01" in said
    assert not list(tmp_path.glob("m/*.snapshot"))


@pytest.mark.parametrize("first", [20260000, 20260301, 20259000])
def test_seconds_may_pass_through_the_dates(table, tmp_path, first):
    source = table(range(first, first + 2000))
    run("learn", source, *FADING, "--strict", "--model", tmp_path / "m")
    assert NaiveBayes.load(tmp_path / "m").records == 2000


def test_dates_are_refused_once_the_time_is_read(table, tmp_path):
    model = "--model", tmp_path / "m"
    run("learn", table(DATES), "--label", "y", "--time", "day", *model)
    later = "--id", "id", "--label-wait", "7d"
    assert "2026-03-01" in run("learn", table(DATES * 2), *later, *model, status=2).stderr


@pytest.mark.parametrize("flags", [("--time", "day", "--delay", "1d"), ("--delay", "day")])
def test_a_delay_refuses_dates(table, flags):
    assert "2026-03-01" in run("replay", table(DATES), "--label", "y", *flags, status=2).stderr


def test_python_refuses_dates():
    model = NaiveBayes(time="day", half_life="7d")
    with pytest.raises(SettingsError, match="2026-03-01"):
        model.learn_one({"Day": DATES[0], "x": 1}, "a")
    with pytest.raises(SettingsError, match="2026-03-01"):
        model.learn_many([{"day": day, "x": 1} for day in DATES], ["a"] * 3)
    for seconds in (20260300, 20260301):
        model.learn_one({"day": seconds, "x": 1}, "a")
    assert model.records == 2


def test_a_server_refuses_dates_and_goes_on(tmp_path):
    with running("serve", "--learn", *FADING, "--model", tmp_path / "m") as server:
        record = {"day": DATES[0], "x": 1, "y": "a"}
        assert "2026-03-01" in server.answer("/learn", record, status=422)["error"]
        assert server.answer("/learn", record | {"day": "2026-03-01"})["learned"] == 1

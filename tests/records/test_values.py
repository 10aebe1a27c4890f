"""The rules for one value, and for numbers with marks."""

import math
from datetime import timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_nb.errors import RecordError, SettingsError
from stream_nb.formats.number_marks import localised, styles
from stream_nb.records import values


@pytest.mark.parametrize("value", [None, math.nan, "", " ? ", "NaN", "NA", "n/a", "null", "#N/A"])
def test_missing_numbers(value):
    assert math.isnan(values.to_number(value))


@pytest.mark.parametrize(("value", "number"), [(True, 1), (" 2.5 ", 2.5), ("－１２．５", -12.5)])
def test_numbers(value, number):
    assert values.to_number(value) == number


@pytest.mark.parametrize("value", ["inf", 1e151, 10**400, "1_000", "0x10", "5 kg", "1,5", [1]])
def test_refused_numbers(value):
    with pytest.raises(RecordError):
        values.to_number(value)


def key(value):
    return values.key(values.spelling(value), case_sensitive=False)


def test_which_spellings_are_one_category():
    assert key(1) == key(1.0) == key("1") == key(" １ ")
    assert key("Straße") == key("STRASSE")
    assert len({key("007"), key("7"), key("12e4"), key("120000"), key("NA")}) == 5


def numbers(*cells, separator=";", beside=()):
    style = styles({"x": cells, "other": beside}, separator, None)["x"]
    return [values.to_number(localised(cell, style)) for cell in cells]


@given(
    st.lists(st.integers(-(10**12), 10**12), min_size=1),
    st.sampled_from([",.", ".,", " ,", "'.", "\u00a0,"]),
    st.sampled_from(["{}", "£{}", "{} €", "{}%"]),
)
def test_amounts_are_read_back(cents, marks, around):
    cells = [f"{n / 100:,.2f}".translate(str.maketrans(",.", marks)) for n in cents]
    assert numbers(*map(around.format, cells)) == [n / 100 for n in cents]


def test_a_mark_that_could_be_either_follows_the_others():
    assert numbers("1.234", "5,5") == [1234, 5.5]
    assert numbers("1.234", beside=["5,5"]) == [1234]
    assert numbers("1.234", beside=["5.5"]) == [1.234]
    assert numbers("1,234", "12,34,567", separator=",") == [1234, 1234567]
    assert numbers("1.234", separator="\t") == [1.234]


def test_addresses_are_no_sign_of_thousands_marks():
    assert numbers("1.234", separator=",", beside=["192.168.100.101", "10.10.10.100"]) == [1.234]


@pytest.mark.parametrize("cell", ["1,234", "1.234"])
def test_an_ambiguous_column_names_the_flag(cell):
    with pytest.raises(SettingsError, match="--decimal"):
        numbers(cell)


def test_after_a_sample_of_whole_numbers_a_comma_counts_only_where_it_is_clear():
    style = styles({"x": ["1", "2"]}, ";", None)["x"]
    assert values.to_number(localised("1,5", style)) == 1.5
    with pytest.raises(RecordError, match="--decimal"):
        values.to_number(localised("1,500", style))


def test_two_currencies_are_not_one_scale():
    with pytest.raises(RecordError):
        numbers("$5", "€5")


DURATIONS = [
    (timedelta(minutes=3, seconds=25.5), 205.5),
    (np.timedelta64(205, "s"), 205),
    (np.timedelta64(205_000_000_000, "ns"), 205),
    (pd.Timedelta("-1.5s"), -1.5),
    (pa.scalar(205_000, pa.duration("ms")), 205),
    ("PT3M25S", 205),
    ("P0Y0M1DT0H0M0,5S", 86_400.5),
    ("-P2W", -1_209_600),
    (" 00:03:25", 205),
    ("-100:00:00.1", -360_000.1),
    ("0 days 00:03:25", 205),
    ("1 day, 0:00:01", 86_401),
    ("-1 days +23:59:00", -60),
    ("3 days", 259_200),
]


@pytest.mark.parametrize(("value", "seconds"), DURATIONS)
def test_a_duration_is_its_seconds_but_no_time_or_weight(value, seconds):
    assert values.is_duration(value)
    assert values.to_number(value) == seconds
    for convert in (values.to_seconds, values.to_weight):
        with pytest.raises(RecordError):
            convert(value)


@pytest.mark.parametrize(
    "value", ["", "P", "PT", "P1M", "3:25", "00:61:00", "12", 12, None, np.timedelta64(1, "M")]
)
def test_what_has_no_certain_length_is_no_duration(value):
    assert not values.is_duration(value)


@pytest.mark.parametrize("missing", [np.timedelta64("NaT", "s"), pd.NaT])
def test_a_missing_duration_is_a_missing_number(missing):
    assert math.isnan(values.to_number(missing))

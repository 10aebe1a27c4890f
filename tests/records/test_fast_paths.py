"""Each compiled or vectorised fast path gives what the rule by row gives."""

import itertools
import math
import random
import sys
import unicodedata
from datetime import UTC, datetime
from decimal import Decimal

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_nb.formats.json_table import JsonTable
from stream_nb.records import values
from stream_nb.records.batch import Buffer, pack
from stream_nb.records.case_folding import fold_all, joins_previous
from stream_nb.records.cells import Column
from stream_nb.records.number_parser import UNSURE, read_numbers
from stream_nb.records.table import Frame
from stream_nb.records.time_parser import read_times
from tests.records.reading import check_columns_equal_records
from tests.records.test_csv import AWKWARD


def column_of(texts):
    spans, data = pack([text.encode() for text in texts])
    return Column.of(data, spans)


def check_numbers(cells):
    """Returns how many were left to be read alone."""
    numbers = read_numbers(column_of(cells).cells, [0], b".")[:, 0]
    for cell, number in zip(cells, numbers, strict=True):
        assert number == UNSURE or number.hex() == values.as_float(cell).hex(), cell
    return (numbers == UNSURE).sum()


def check_folding(texts, case_sensitive=False, as_category=False):
    """Returns how many were left to the rule."""
    buffer, rule = Buffer(), values.to_category if as_category else values.to_text
    spans, left = fold_all(column_of(texts), buffer, case_sensitive, as_category)
    data = buffer.finish().tobytes()
    for text, (start, end), is_left in zip(texts, spans, left, strict=True):
        assert is_left or data[start:end] == rule(text, case_sensitive)
    return left.sum()


@given(st.lists(st.text("0019..-+eEnaNA? ", max_size=20), min_size=1))
def test_any_cell_is_read_as_the_rule_reads_it_or_not_at_all(cells):
    check_numbers(cells)


def test_numbers_as_programs_print_them_are_read_to_the_last_bit():
    rng = random.Random(0)
    numbers = [rng.gauss(0, 1) * 10 ** rng.uniform(-170, 150) for _ in range(1500)]
    numbers += [rng.gauss(0, 100) for _ in range(1500)]
    cells = [form.format(number) for number in numbers for form in ("{!r}", "{:.18e}", "{:.6g}")]
    assert check_numbers([*cells, "", "?", "NA", "-0.0", "0"]) < 10


def test_numbers_of_every_length_with_the_point_in_every_place():
    rng = random.Random(0)
    runs = ["".join(rng.choices("0123456789", k=size)) for size in range(1, 45) for _ in range(5)]
    cells = [
        sign + run[:at] + "." + run[at:] + exponent
        for run in runs
        for at in range(len(run) + 1)
        for sign, exponent in (("", ""), ("-", "e-7"))
    ]
    assert check_numbers(cells + runs) < len(cells) / 100
    assert check_numbers([word.upper() for word in values.MISSING_NUMBER]) == 0


def test_numbers_at_and_beside_the_middle_of_two_floats():
    rng = random.Random(0)
    lows = [rng.random() * 10 ** rng.randint(-30, 30) for _ in range(3000)]
    middles = [(Decimal(low) + Decimal(math.nextafter(low, math.inf))) / 2 for low in lows]
    ties = [2**53 + 1, 2**53 + 3, 2**63 + 2**10, 10**19 - 1, 2**64, 2**64 + 1, "1e23", "1e99999"]
    assert check_numbers([f"{middle:.18e}" for middle in middles] + list(map(str, ties))) < 500


tricky = st.sampled_from(
    "aZ \t\x1c\x85\u00a0\u3000\u2028?ßİΣςﬁ㎡ﷺe\u0301¨ｶﾞ\u1112\u1161中😀\ufe0f\u200b\u200d\x1b[m"
)


@given(st.lists(st.text(tricky | st.characters(codec="utf-8"))), st.booleans(), st.booleans())
def test_cells_are_folded_as_one_value_is(texts, case_sensitive, as_category):
    check_folding(texts, case_sensitive, as_category)


def test_cells_that_folding_lengthens():
    assert check_folding(["İŉǰ" * 3000, "㎡Ⱥ" * 9000] * 3, as_category=True) == 0


@pytest.mark.parametrize("length", [1, 5000])
def test_a_column_of_distinct_values_finds_room_for_all(length):
    texts = [str(n).zfill(length) for n in range(300)]
    cells, positions = column_of(texts).distinct()
    assert [cells[position].decode() for position in positions] == texts


def test_everyday_text_takes_the_fast_path():
    texts = ["Don’t go to the CAFÉ ", "味道很好，送餐也快！", "Привет ❤️", "अच्छी है", "ที่สุด", ""]
    assert check_folding(texts) == check_folding([*texts, "v1", "10 kg"], as_category=True) == 0


def test_every_character_that_can_join_the_one_before_is_known():
    for character in map(chr, range(sys.maxunicode + 1)):
        if not unicodedata.is_normalized("NFD", character):
            assert all(map(joins_previous, unicodedata.normalize("NFD", character)[1:]))


def test_marks_in_any_order_are_folded_as_one_text_is():
    marks = "\u093c\u094d\u093f\u0e38\u0e48\u0e33\u0334\u0301\u0316\u0f73\u200d\u0958é"
    texts = ["न" + "".join(run) + "x" for run in itertools.product(marks, repeat=3)]
    check_folding(texts)


@pytest.mark.parametrize("copies", [1, 4])
@pytest.mark.parametrize("case_sensitive", [False, True])
def test_many_categories_are_typed_as_one_is(case_sensitive, copies):
    words = ["".join(word) for word in itertools.product("aN 01.", repeat=4)]
    frame = pl.DataFrame({"c": [*words, *AWKWARD, None] * copies, "y": 1})
    check_columns_equal_records(Frame(frame), {"c": "categorical"}, case_sensitive=case_sensitive)


@pytest.mark.parametrize("name", ["*", "^a$", ""])
@pytest.mark.parametrize("kind", ["numeric", "categorical", "text", None])
@pytest.mark.parametrize("cells", [["1", "?", "x"], ["[", "\\", None], [1.5, None, 2.0]])
def test_a_name_is_never_a_pattern(name, kind, cells):
    frame = pl.DataFrame({name: cells * 9, "a": 2, "y": 1})
    for table in (Frame(frame), JsonTable.of(frame.write_ndjson().encode().splitlines())):
        check_columns_equal_records(table, {name: kind} if kind else {})


@pytest.mark.parametrize("fields", [{}, {"o.n": "numeric", "o.p.t": "text"}, {"o.p": "numeric"}])
@pytest.mark.parametrize("clash", [{}, {"o.n": None}])
def test_a_frame_of_structs_is_typed_as_its_records_are(fields, clash):
    inner = [{"n": 1, "p": {"t": ["A", None]}}, None, {"n": None, "p": {"t": None}}]
    frame = pl.DataFrame([{"o": value, "y": 1} | clash for value in inner * 9])
    check_columns_equal_records(Frame(frame), fields)


@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
@pytest.mark.parametrize("role", [None, "weight"])
def test_a_column_of_durations_is_typed_as_its_records_are(unit, role):
    durations = pl.Series([1999, -1999, None, 205_123_456_789] * 9).cast(pl.Duration(unit))
    texts = ["00:03:25", "PT1S", "7", "soon"] * 9
    frame = Frame(pl.DataFrame({"d": durations, "t": texts, "y": 1}))
    fields = {"t": "binned"} | ({} if role else {"d": "numeric"})
    check_columns_equal_records(frame, fields, **({role: "d"} if role else {}))


STAMPS = ["2024-02-29T23:30:00-08:00", "2024-03-01 00:00:00.5Z", "2024-03-01T05:00:00+25:00"]
EPOCHS = [1_709_251_199.9, 1_709_251_200_123, 0, -1.5, 20_240_301, 202_403_011_730, 9e10, 1e200]


@pytest.mark.parametrize(
    "column",
    [
        pl.Series([*STAMPS, "2024-03-01", "2024-02-30T00:00:00", "?", "soon", "1709251200", None]),
        pl.Series([*EPOCHS, math.inf, None], dtype=pl.Float64),
        pl.Series([1_709_251_200_000, None]).cast(pl.Datetime("ms", "Asia/Kathmandu")),
        pl.Series([19_783, None]).cast(pl.Date),
        pl.Series([10**9, None]).cast(pl.Duration("ms")),
        pl.Series([None, None]),
    ],
)
def test_a_column_of_times_is_a_calendar_as_its_records_are(column):
    frame = pl.DataFrame({"at": pl.concat([column] * 9), "y": 1})
    check_columns_equal_records(Frame(frame), {"at": "calendar"})


def test_a_time_is_read_as_the_rule_reads_it_or_not_at_all():
    rng, forms = random.Random(0), ["", "Z", "+05:45", "-08:00", ".5", ".123456789Z", ".25-00:30"]
    moments = [
        datetime.fromtimestamp(rng.randrange(-2 * 10**9, 7 * 10**9), UTC) for _ in range(999)
    ]
    sound = [
        f"{moment:%Y-%m-%d{rng.choice('T ')}%H:%M:%S}{rng.choice(forms)}" for moment in moments
    ]
    sound += ["2024-02-29", "1900-01-01", "2199-12-31"]
    slips = ((text, rng.randrange(len(text))) for text in sound * 9)
    texts = sound + [t[:at] + rng.choice([*"0123469:-.Z", ""]) + t[at + 1 :] for t, at in slips]
    seconds, clocks = (read_times(column_of(texts), own_clock) for own_clock in (False, True))
    assert UNSURE not in seconds[: len(sound)]
    for text, second, clock in zip(texts, seconds, clocks, strict=True):
        if second != UNSURE:
            assert second == values.to_seconds(text), text
            assert clock == values.to_seconds(text[:19]), text

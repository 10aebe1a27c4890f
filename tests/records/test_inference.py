"""The rule that picks a field's kind."""

import random
from datetime import timedelta

import pytest

from stream_nb.records.inference import infer

rng = random.Random(0)
N = 200


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([1, 2.5, "3", "NA", None], "numeric"),
        ([i / 7 for i in range(99)] + ["oops"], "numeric"),
        ([1, 2, 3] * 4, "binned"),
        ([f"{i * 37 % 101 / 7:.2f}" for i in range(N)] + ["inf"], "numeric"),
        ([i * 37 % 101 / 7 for i in range(N)] + [1e200], "numeric"),
        (["inf", "-inf"], "numeric"),
        (["1,2,3", "4,5,6,7"], "categorical"),
        ([1, 2, 3] * 3, "numeric"),
        ([0.0] * 51 + [rng.gauss(0, 1) for _ in range(49)], "binned"),
        ([rng.lognormvariate(0, 2) for _ in range(N)], "binned"),
        (rng.choices([5411, 5812, 5999, 4829, 7995], k=N), "categorical"),
        (rng.choices(rng.sample(range(10**5, 10**6), 300), k=N), "categorical"),
        (rng.choices(range(1000, 30_000, 500), k=N), "numeric"),
        ([round(rng.gauss(1013, 8)) for _ in range(N)], "numeric"),
        ([timedelta(seconds=rng.uniform(0, 900)) for _ in range(N)], "numeric"),
        ([f"PT{rng.randrange(900)}S" for _ in range(N)], "numeric"),
        ([str(timedelta(seconds=rng.randrange(900))) for _ in range(N)], "numeric"),
        ([str(timedelta(seconds=36_000 + 7 * i)) for i in range(N)], "ignored"),
        ([i for i in range(2 * N) if rng.random() < 0.5], "ignored"),
        ([1] * 80 + ["oops"] * 20, "categorical"),
        ([True, False], "categorical"),
        (["01234", "98765"], "categorical"),
        (["NA", "DE"], "categorical"),
        (["please call me back"], "text"),
        (["味道很好，送餐也快"], "text"),
        (["北京", "上海"], "categorical"),
        (["paid by credit card", "paid by bank transfer"] * N, "categorical"),
        ([["ready", "tokens"]], "text"),
        (["2026-03-01T12:00:00Z", "1/3/2026", "10/Oct/2000:13:55:36 -0700"], "ignored"),
        (list(range(N)), "ignored"),
        (list(range(99)), "numeric"),
        (rng.sample(range(N), N), "ignored"),
        (rng.sample(range(10**6), N), "numeric"),
        ([1_700_000_000_000 + 900 * i for i in range(N)], "ignored"),
        ([rng.randrange(10**9, 2 * 10**9) for _ in range(N)], "numeric"),
        ([f"user-{i}" for i in range(N)], "ignored"),
        ([f"user-{i}" for i in range(99)], "categorical"),
    ],
)
def test_kind(values, kind):
    assert infer(values).kind == kind


def test_missing_values_decide_nothing():
    assert infer([None, "", "?", float("nan"), []]) is None


def test_what_spoils_a_column_of_numbers_is_named():
    assert "not all are numbers: 'unknown'" in infer([*range(80), *["unknown"] * 20]).reason


@pytest.mark.parametrize(
    "written",
    [
        "Mon Apr  6 22:19:45 PDT 2009",
        "Wed Oct 10 20:19:24 +0000 2018",
        "January 5, 2024 at 3:00 PM",
        "2024年1月5日 10:30",
    ],
)
def test_dates_in_words_are_not_prose(written):
    kind, reason = infer([written])
    assert kind == "ignored"
    assert reason.startswith("timestamps; the kind calendar")


def test_a_calendar_is_not_offered_for_times_that_it_would_refuse():
    assert infer(["01/Mar/2026:10:00:00 +0100"]).reason.endswith("weekday and month")
    assert infer(["03/01/2026 10:00"]).reason.endswith("if they were written as 2026-03-01 12:00")

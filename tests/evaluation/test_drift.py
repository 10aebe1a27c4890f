import re

import numpy as np
import pytest

from stream_nb.evaluation.drift import describe
from tests.evaluation.streams import erring, report_of


def marks_for(rates, seed=0):
    wrong = np.random.default_rng(seed).random(len(rates)) < rates
    return report_of(erring(wrong))["drift"]["marks"]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("before", "after"), [(0.1, 0.9), (0.2, 0.35), (0.001, 0.04), (0.4, 0.1)])
def test_a_change_is_marked_once_where_it_happened(before, after, seed):
    (mark,) = marks_for(np.repeat([before, after], 10_020), seed)
    assert mark["record"] == pytest.approx(10_020, abs=300)
    assert mark["before"] == pytest.approx(before, abs=0.02)
    assert (mark["after"], mark["burst"]) == (pytest.approx(after, abs=0.02), False)


def test_the_rate_given_is_the_one_that_lasted_until_the_next_change():
    rates = np.repeat([0.2, 0.7, 0.35, 0.1], [10_000, 100, 8000, 5000])
    wrong = np.random.default_rng(0).random(len(rates)) < rates
    rise, fall = report_of(erring(wrong))["drift"]["marks"]
    assert rise["at_first"] > 0.6
    assert f"to {wrong[rise['noticed'] : fall['record']].mean():.1%} near" in describe(rise)
    assert fall["after"] == pytest.approx(wrong[fall["noticed"] :].mean())


@pytest.mark.parametrize("seed", range(5))
def test_a_burst_is_not_told_as_a_lasting_change(seed):
    (mark,) = marks_for(np.repeat([0.1, 0.9, 0.1], [5000, 50, 2000]), seed)
    assert re.search(r"for only 50 records .* and then was (9|10|11)\.\d% ", describe(mark))


def test_the_end_of_an_early_rise_is_not_taken_for_learning():
    rise, fall = marks_for(np.repeat([0.05, 0.8, 0.05], [600, 600, 5000]))
    assert (rise["after"], rise["measured"][1]) == (pytest.approx(0.8, abs=0.05), fall["record"])


@pytest.mark.parametrize("rate", [0, 0.0005, 0.02, 0.5, 1])
def test_a_steady_error_rate_is_not_marked(rate):
    assert marks_for(np.full(500_000, rate)) == []


def test_bursts_of_errors_are_not_drift():
    bursts = np.random.default_rng(1).random(20_000) < 0.25
    assert marks_for(np.repeat(bursts, 12)) == []


def test_a_young_model_that_improves_is_not_drifting():
    assert marks_for(0.05 + 0.6 * np.exp(-np.arange(20_000) / 300)) == []


def test_only_the_latest_marks_are_kept_and_all_are_counted():
    drift = report_of(erring(np.arange(450_000) // 3000 % 2), live=False)["drift"]
    assert (len(drift["marks"]), drift["rises"], drift["falls"]) == (100, 75, 74)


@pytest.mark.parametrize("live", [True, False])
def test_a_live_learner_logs_it(caplog, live):
    report_of(erring(np.arange(4000) >= 3000), live=live)
    line = "the error rate rose from 0.0% to 100.0% near labelled record 3,000"
    assert caplog.messages == [f"Drift: {line} (measured on records 3,001 to 3,050)."] * live

import json

import numpy as np
import pytest

from stream_nb.model.binned import Bins
from stream_nb.model.counted import Counts
from stream_nb.model.numeric import Gaussians
from stream_nb.model.prior import Prior
from tests.cli import run
from tests.model.streams import stream

KINDS = "--label y --numeric number,often_constant,age --categorical colour"
TEXTS = (
    "--text body --binned amount --bernoulli tags --complement title --ignore at,wait,name,review"
)


@pytest.fixture
def mixed(tmp_path):
    """The arguments for a stream with every kind that river has, and with gaps."""
    path = tmp_path / "mixed.jsonl"
    path.write_text("".join(json.dumps(x | {"y": y}) + "\n" for x, y, _ in stream(1)))
    return ["crosscheck", path, *KINDS.split(), *TEXTS.split()]


def assert_agrees(report, records):
    assert (report["ok"], report["records"]) == (True, records)
    assert report["max_statistic_difference"] <= 1e-9
    assert report["max_posterior_difference"] <= 1e-9


@pytest.mark.parametrize(
    ("name", "options", "records"),
    [
        ("weather.csv", "--label target", 18_159),
        ("adult-train.csv", "--no-header --label 15", 32_561),
        ("SMSSpamCollection", "--no-header --label 1", 5_574),
    ],
)
def test_agrees_on_real_data(data, name, options, records):
    report = run("crosscheck", data / name, *options.split(), "--json").json
    assert_agrees(report, records)
    assert report["posteriors_compared"] == records - 1


@pytest.mark.parametrize("kind", ["bernoulli", "complement"])
def test_agrees_on_text_variants(data, tmp_path, kind):
    lines = (data / "SMSSpamCollection").read_bytes().splitlines(keepends=True)
    (path := tmp_path / "sms.tsv").write_bytes(b"".join(lines[:400]))
    report = run("crosscheck", path, "--no-header", "--label", 1, f"--{kind}", 2, "--json").json
    assert_agrees(report, 400)
    assert report["posteriors_compared"] > 100


def test_agrees_on_mixed_fields_and_counts_what_each_departure_changes(mixed):
    report = run(*mixed, "--alpha", 0.5, "--prior-alpha", 2, "--json").json
    assert_agrees(report, 150)
    assert report["predictions_changed"]["zero_variance"] > 0
    assert "Agrees with river" in run(*mixed).stdout


def plant(monkeypatch, owner, spoil):
    """Let `spoil` at a loop's owner and results after its 100th record."""
    real, calls = owner.run, []

    def spoiled(self, *arguments):
        real(self, *arguments)
        calls.append(None)
        if len(calls) == 100:
            spoil(self, *arguments)

    monkeypatch.setattr(owner, "run", spoiled)


def wrong_mean(gaussians, *_):
    gaussians.state()["moments"][1, :, 0] *= 1 + 1e-7


def wrong_bin(bins, *_):
    bins.state()["counts"][0] += 1e-5


def wrong_count(counts, *_):
    counts.state()["totals"][0] += 1e-5


def wrong_class_count(prior, *_):
    prior.weights[:] += 1e-5


def wrong_likelihood(_, rows, likelihoods, evidence):
    likelihoods[0, 0] += 1e-6
    evidence[0, 0, 0] += 1e-6


def wrong_sum(_, rows, likelihoods, evidence):
    likelihoods[0] += np.arange(likelihoods.shape[1]) * 1e-3


@pytest.mark.parametrize(
    ("owner", "spoil", "where"),
    [
        (Gaussians, wrong_mean, "field 'number': the mean"),
        (Counts, wrong_count, "field 'colour': the total"),
        (Bins, wrong_bin, "the count of"),
        (Prior, wrong_class_count, "the label: the count"),
        (Gaussians, wrong_likelihood, "field 'number': the log-likelihood"),
        (Counts, wrong_likelihood, "field 'colour': the log-likelihood"),
        (Gaussians, wrong_sum, "all fields: the posterior"),
    ],
)
def test_a_planted_error_is_caught(mixed, monkeypatch, owner, spoil, where):
    plant(monkeypatch, owner, spoil)
    report = run(*mixed, "--json", status=1).json
    assert not report["ok"]
    assert "at record 100 (" in report["difference"]
    assert where in report["difference"]


@pytest.mark.parametrize("option", ["--half-life 9", "--weight w", "--priors uniform", "--alpha 0"])
def test_what_river_lacks_is_refused(tmp_path, option):
    (path := tmp_path / "a.csv").write_text("z,w,y\n1,1,a\n")
    result = run("crosscheck", path, "--label", "y", *option.split(), status=2)
    assert "river's Naive Bayes has no" in result.stderr


def test_bins_with_edges_are_refused(tmp_path):
    (path := tmp_path / "a.csv").write_text("z,y\n1,a\n")
    (config := tmp_path / "a.toml").write_text('fields.z = {kind = "binned", edges = [2]}')
    result = run("crosscheck", path, "--label", "y", "--config", config, status=2)
    assert "river's Naive Bayes has no" in result.stderr


def test_dropped_values_are_not_taken_for_a_disagreement(mixed):
    assert "river drops no values" in run(*mixed, "--memory", "2kb", status=2).stderr


def test_agrees_on_numbers_that_differ_only_in_their_last_digits(tmp_path):
    rows = [(1e9 + i * 7 % 13 / 10, i * 5 % 11 * 1e-12, i % 3) for i in range(200)]
    rows += [("", 0, 3), (1e9, 0, 0), (1e9, 0, 3), (1e9, 0, 3)]
    (path := tmp_path / "a.csv").write_text("".join(f"{x},{z},{y}\n" for x, z, y in rows))
    options = "--no-header --label 3 --numeric 1,2 --json"
    assert_agrees(run("crosscheck", path, *options.split()).json, 204)


def test_agrees_on_flags_from_rare_to_common(tmp_path):
    random = np.random.default_rng(0)
    flags = random.random((1500, 4)) < [0.002, 0.02, 0.1, 0.3]
    rows = np.c_[flags * [1, -0.1, 1e6, 1] + [0, 1e9, 0, 5], random.integers(3, size=1500)]
    np.savetxt(path := tmp_path / "a.csv", rows, "%.1f", ",")
    options = "--no-header --label 5 --numeric 1,2,3,4 --json"
    report = run("crosscheck", path, *options.split()).json
    assert_agrees(report, 1500)
    assert report["predictions_changed"]["zero_variance"] > 100


@pytest.mark.parametrize("content", ["", "n,y\n1,\n"])
def test_comparing_nothing_is_no_agreement(tmp_path, content):
    (path := tmp_path / "in.csv").write_text(content)
    result = run("crosscheck", path, "--label", "y", status=1)
    assert (result.stdout, "no labelled record" in result.stderr) == ("", True)

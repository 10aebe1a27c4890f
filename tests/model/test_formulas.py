"""The loops against the formulas of docs/model.md, worked out afresh from the list of records."""

import bisect
import math
from collections import Counter
from datetime import datetime

import numpy as np
import pytest
from hypothesis import given, settings

from stream_nb import NaiveBayes
from stream_nb.model.terms import tokens_of
from stream_nb.records.values import to_text
from tests.model.streams import FIELDS, learned, seeds, stream


def moments(pairs):
    """Weight, mean, and the second to fourth central moments."""
    values, weights = np.array(pairs).T
    mean = values[0] + np.average(values - values[0], weights=weights)
    return (
        weights.sum(),
        mean,
        *(np.average((values - mean) ** k, weights=weights) for k in (2, 3, 4)),
    )


def is_nearly_constant(n, _mean, variance, third, fourth):
    if not variance:
        return True
    kurtosis = fourth / variance**2
    two_values = kurtosis - third**2 / variance**3 - 1 <= kurtosis / 1000
    return kurtosis > 6 and n / kurtosis < (30 if two_values else 1)


def gaussian(x, own, classes):
    """`own` and each of `classes` are lists of (value, weight)."""
    total, overall_mean, overall, _, _ = moments([pair for pairs in classes for pair in pairs])
    if not overall:
        return 0.0
    n, mean, variance, _, _ = found = moments(own) if own else (0, overall_mean, 0, 0, 0)
    if is_nearly_constant(*found):
        weights, _, variances, _, fourths = np.array([moments(p) for p in classes if p]).T
        within, fourth = weights @ variances / total, weights @ fourths / total
        if fourth > 6 * within**2:
            trust = min(n * within**2 / fourth / 30, 1)
            variance = trust * variance + (1 - trust) * within
        variance = max(variance, overall / (n + 1))
    return -0.5 * (math.log(2 * math.pi * variance) + (x - mean) ** 2 / variance)


def counts(pairs):
    found = Counter()
    for terms, w in pairs:
        for term in terms:
            found[term] += w
    return found


def multinomial(terms, own, others, alpha=1.0, size=None):
    vocabulary, n = counts(own + others), counts(own)
    total = n.total() + (size or len(vocabulary)) * alpha
    return sum(math.log((n[t] + alpha) / total) for t in terms if size or t in vocabulary)


def bernoulli(terms, own, others):
    n, total = counts(own), sum(w for _, w in own) + 2
    present = {term: (n[term] + 1) / total for term in counts(own + others)}
    return sum(math.log(p if term in terms else 1 - p) for term, p in present.items())


def runs(units, sizes):
    return [tuple(units[i : i + n]) for n in sizes for i in range(len(units) - n + 1)]


def calendar_parts(text):
    moment = datetime.fromisoformat(text)
    return moment.hour, moment.weekday(), moment.month


def calendar(parts, *groups):
    return sum(
        multinomial([part], *([([v[i]], w) for v, w in group] for group in groups))
        for i, part in enumerate(parts)
    )


FORMULAS = {  # how each field's value is read, and how it is scored
    "number": (float, gaussian),
    "often_constant": (float, gaussian),
    "flag": (float, gaussian),
    "colour": (lambda v: [v], multinomial),
    "age": (lambda v: [bisect.bisect([30, 40], v)], lambda *a: multinomial(*a, size=3)),
    "body": (str.split, multinomial),
    "tags": (lambda v: set(v.split()), bernoulli),
    "title": (str.split, lambda terms, own, others: -multinomial(terms, others, own, 0.5)),
    "name": (lambda v: runs(f" {v.strip()} ", (2, 3)), multinomial),
    "review": (lambda v: set(runs(v.split(), (1, 2))), bernoulli),
    "day": (calendar_parts, calendar),
    "milk": (lambda v: [v], multinomial),
    "wait": (lambda v: 60.0 * int(v[3:5]) + int(v[6:]), gaussian),
}


def posterior(records, query):
    prior = counts(([y], w) for _, y, w in records)
    joint = {}
    for c in prior:
        joint[c] = math.log(prior[c])
        for name, (read, score) in FORMULAS.items():
            missing = () if name == "milk" else (None, "")
            seen = [(read(x[name]), w, y) for x, y, w in records if x[name] not in missing]
            own, others = ([(v, w) for v, w, y in seen if (y == c) is it] for it in (True, False))
            if score is gaussian:
                others = [[(v, w) for v, w, y in seen if y == each] for each in prior]
            if query[name] not in missing:
                joint[c] += score(read(query[name]), own, others)
    total = np.logaddexp.reduce(list(joint.values()))
    return {c: math.exp(value - total) for c, value in joint.items()}


@pytest.mark.parametrize("fading", [{}, {"half_life": 9}, {"half_life": "30s", "time": "at"}])
@settings(max_examples=8)
@given(seed=seeds)
def test_posteriors_follow_the_formulas(fading, seed):
    assert FIELDS.keys() - FORMULAS.keys() == {"amount"}  # test_bins.py has automatic bins
    records = [
        (x | {"amount": None, "flag": 3.0 + (i % 13 == 5)}, y, w)
        for i, (x, y, w) in enumerate(stream(seed, 70))
    ]
    model = learned(records[:62], fading | {"fields": {"flag": "numeric"}})
    kept = [(x, y, w) for x, y, w in records[:62] if y and w]
    if fading:
        times = np.array([x["at"] for x, _, _ in kept] if "time" in fading else range(len(kept)))
        ages = (times.max() - times) / (30 if "time" in fading else 9)
        kept = [(x, y, w / 2**age) for (x, y, w), age in zip(kept, ages, strict=True)]
    for query, _, _ in records[62:]:
        assert model.predict_proba_one(query) == pytest.approx(posterior(kept, query), abs=1e-9)


@pytest.mark.parametrize("scale", [1e-140, 1e-9, 1.0, 1e9, 1e140])
def test_many_fields_in_any_unit_give_the_same_posterior(scale):
    X = np.random.default_rng(0).normal(size=(400, 67))
    y = np.arange(400) % 3
    plain, scaled = NaiveBayes(), NaiveBayes()
    plain.learn_many(X, y)
    scaled.learn_many(X * scale, y)
    expected = plain.predict_proba_many(X)
    np.testing.assert_allclose(scaled.predict_proba_many(X * scale), expected, atol=1e-9)


@pytest.mark.parametrize("alpha", [1.0, 1e-12, 1e-120])
@pytest.mark.parametrize("kind", ["text", "complement"])
def test_long_texts_lose_no_digits_to_underflow(kind, alpha):
    first, second = ([f"{c}{i}" for i in range(70)] for c in "pq")
    model = NaiveBayes({"t": kind}, alpha=alpha)
    model.learn_many([{"t": " ".join(first)}, {"t": " ".join(second)}], ["a", "b"], [1, 2])
    a, b, query = [(first, 1)], [(second, 2)], [*first, "unknown", *second]
    odds = multinomial(query, a, b, alpha) - multinomial(query, b, a, alpha) + math.log(1 / 2)
    found = model.predict_proba_one({"t": " ".join(query)})
    assert math.log(found["a"] / found["b"]) == pytest.approx(odds, abs=1e-8)


@pytest.mark.parametrize(("alpha", "weight"), [(5e-324, 1), (1e-310, 1e20), (1e-200, 1e140)])
def test_a_complement_field_with_next_to_no_smoothing_still_answers(alpha, weight):
    model = NaiveBayes({"t": "complement"}, alpha=alpha)
    model.learn_many([{"t": "a a b"}, {"t": "c d"}], ["p", "q"], [weight, weight])
    assert model.predict_proba_one({"t": "a b"}) == pytest.approx({"p": 1, "q": 0})


def test_a_large_offset_costs_no_digits_of_the_variance():
    model = NaiveBayes()
    for x in (4, 7, 13, 16):
        model.learn_one({"x": 1e12 + x}, "a")
    assert model.inspect()["fields"]["x"]["classes"]["a"]["deviation"] == pytest.approx(22.5**0.5)


def test_a_value_that_overflows_every_density_gives_the_prior():
    model = NaiveBayes()
    model.learn_many([{"x": x * 1e-100} for x in (1, 2, 3, 5, 7)], list("aaabb"))
    assert model.predict_proba_one({"x": 1e150}) == {"a": 0.6, "b": 0.4}


def test_a_field_that_never_varies_says_nothing():
    model = NaiveBayes()
    model.learn_many([{"x": 0.1}] * 5, list("aaabb"), [0.3, 0.9, 1.8, 0.7, 1.3])
    assert model.predict_proba_one({"x": 7}) == pytest.approx({"a": 0.6, "b": 0.4})


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Win £5, WIN!", {"win": 2, "£": 1, "5": 1}),
        ("az`az{az@abcdefgh_abcdefghi9z", {"az": 3, "abcdefgh": 1, "abcdefghi9z": 1}),
        ("Ｓtraße café ☺", {"strasse": 1, "café": 1, "☺": 1}),
        ("ok很好吃", {"ok": 1, "很": 1, "好": 1, "吃": 1, "很好": 1, "好吃": 1}),
        ("cl\u00adaim yo\u200bur fr\u2062ee", {"claim": 1, "your": 1, "free": 1}),
        ("\x1b[1;31mERROR\x1b(B\x1b[m\x1b[K ❤\ufe0fyou", {"error": 1, "❤": 1, "you": 1}),
        ("cafe\u200d\u0301", {"café": 1}),
        ("แย่ ๒๕", {"แ": 1, "ย": 1, "่": 1, "แย": 1, "ย่": 1, "๒๕": 1}),
        ("맛이 좋다", {"맛": 1, "이": 1, "맛이": 1, "좋": 1, "다": 1, "좋다": 1}),
        (["\x1b[31mA\u200db", "\u200d", "좋다"], {"ab": 1, "좋다": 1}),
        (["New York", "new york"], {"new york": 2}),
        ({"a": 2.5, "b": 0}, {"a": 2.5}),
    ],
)
def test_tokens(text, tokens):
    assert tokens_of(to_text(text, case_sensitive=False)) == tokens


@pytest.mark.parametrize("kind", ["categorical", "text", "complement", "bernoulli"])
def test_many_classes_score_alike_in_any_order(kind):
    """Classes are scored eight at a time, so in reverse each has other neighbours."""
    rng, labels = np.random.default_rng(0), [f"k{c}" for c in range(19)]
    size = 1 if kind == "categorical" else 150
    texts = [{"t": " ".join(f"w{c + i}" for i in rng.integers(40, size=size))} for c in range(19)]
    models = NaiveBayes({"t": kind}, alpha=50), NaiveBayes({"t": kind}, alpha=50)
    models[0].learn_many(texts, labels)
    models[1].learn_many(texts[::-1], labels[::-1])
    for ours, theirs in zip(*(model.predict_proba_many(texts) for model in models), strict=True):
        assert ours == pytest.approx(theirs, rel=1e-9)
        assert max(ours.values()) > min(ours.values())


@pytest.mark.parametrize("missing", [[], [0], [7, 8], [18], list(range(19))])
def test_numbers_of_several_vectors_are_scored_without_those_that_are_missing(missing):
    rows, labels = np.random.default_rng(0).normal(size=(201, 19)), ["a", "b"] * 100
    model = NaiveBayes({f"x{f}": "numeric" for f in range(19)})
    model.learn_many([{f"x{f}": x for f, x in enumerate(row)} for row in rows[:200]], labels)
    query, shares = {}, {}
    for f in sorted({*range(19)} - {*missing}):
        a, b = classes = [[(x, 1) for x in rows[c:200:2, f]] for c in range(2)]
        x = query[f"x{f}"] = rows[200, f]
        shares[f"x{f}"] = gaussian(x, a, classes) - gaussian(x, b, classes)
    odds = model.predict_proba_one(query)
    assert math.log(odds["a"] / odds["b"]) == pytest.approx(sum(shares.values()), abs=1e-12)
    why = model.explain_one(query, against=min(odds, key=lambda c: (odds[c], c == "a")))
    sign = 1 if why["for"] == "a" else -1
    assert {name: sign * why["fields"][name] for name in shares} == pytest.approx(shares)

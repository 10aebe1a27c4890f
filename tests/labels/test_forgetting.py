"""`stream-nb forget`, against models that never saw the records."""

import json
import random
import shutil
from unittest import mock

import numpy as np
import pytest

from stream_nb import NaiveBayes
from stream_nb.labels.arrivals import keys_of
from stream_nb.snapshots.directory import ModelDirectory
from stream_nb.snapshots.local import Folder
from tests.cli import run
from tests.labels.streams import FIELDS, FLAGS, Reference, event, jumble, label, write

TIMED = ["--label", "y", "--id", "id", "--time", "at"]
QUERIES = [{"amount": a, "shop": s, "note": f"{s} a w3"} for a in (2, 4.5) for s in ("n", "ok")]
SECRET = {"id": "zq-id", "amount": 7654.321, "shop": "zqshop", "note": "a zqword", "zqfield": "zq"}


def learn(model, records, *flags):
    model.parent.mkdir(exist_ok=True)
    source = write(model.parent / f"{len(list(model.parent.iterdir()))}.jsonl", records)
    return run("learn", source, "--model", model, *flags)


def forget(model, *selectors, status=0):
    return run("forget", "--model", model, *selectors, status=status).stderr


def figures(model):
    """All that `inspect` shows of the statistics, and some predictions, by their paths."""

    def leaves(value, path):
        if isinstance(value, dict | list):
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                yield from leaves(item, (*path, key))
        else:
            yield ((*path, value), 1) if isinstance(value, str | None) else (path, value)

    loaded = NaiveBayes.load(model)
    shown = {key: loaded.inspect(top=0)[key] for key in ("records", "classes", "fields")}
    if not loaded.inspect()["settings"].get("adaptive"):
        shown["answers"] = list(map(loaded.predict_proba_one, QUERIES))
    return dict(leaves(shown, ()))


def assert_same(model, expected):
    ours, theirs = figures(model), figures(expected)
    assert ours.keys() == theirs.keys()
    assert ours == pytest.approx(theirs, rel=1e-9, abs=1e-12)


def files_in(folder):
    return {str(path): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def traces_in(files):
    """The files that hold anything of SECRET."""
    needles = [b"zq", b"7654.321", np.float64(7654.321).tobytes(), keys_of(["zq-id"]).tobytes()]
    needles[:1] = [f"zq{end}".encode() for end in ("-id", "shop", "word", "field", "label")]
    return {(name, each) for name, data in files.items() for each in needles if each in data}


VARIANTS = {
    "plain": FIELDS,
    "inferred": [],
    "binned": ["--binned", "amount", *FIELDS[2:4], "--bernoulli", "note"],
    "default label": [*FIELDS, "--default-label", "ok", "--label-wait", "130s"],
    "half-life": [*FIELDS, "--half-life", "9s"],
    "inferred half-life": ["--half-life", "20s"],
    "adaptive": [*FIELDS, "--adaptive", "--half-life", "20s"],
    "short wait": [*FIELDS, "--label-wait", "130s"],
}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("variant", VARIANTS)
def test_the_result_is_a_model_that_never_saw_them_and_goes_on_as_one(tmp_path, variant, seed):
    flags, rng = [*TIMED, *VARIANTS[variant]], random.Random(seed)
    records = [r for r in jumble(seed, 130) if r["at"] < 1150]
    past, future = ([r for r in records if (r["at"] < 1120) == side] for side in (True, False))
    young = [e for e in Reference(past, predicts=False).events if e.at > 1020]
    wild = {e.key for e in young if e.x["amount"] > 1e6}
    late = {e.key for e in young if e.at > 1075 or e.y == "odd"} if seed else set()
    gone = {e.key for e in rng.sample(young, 15)} | wild | late
    gone -= {r["id"] for r in past if r["at"] <= 1020}
    ours, theirs = tmp_path / "a" / "model", tmp_path / "b" / "model"
    learn(ours, past, *flags, "--output", tmp_path / "out.jsonl")
    learn(theirs, [r for r in past if r["id"] not in gone], *flags)
    by_id, by_record = sorted(gone)[::2], sorted(gone)[1::2]
    forget(ours, "--ids", ",".join(by_id), *["--erase"] * seed)
    forget(ours, write(tmp_path / "bad.jsonl", [r for r in past if r["id"] in by_record]))
    assert_same(ours, theirs)
    for model in (ours, theirs):
        learn(model, [*future, event("new", 1151, y="odd")], "--output", model.parent / "out.jsonl")
    assert_same(ours, theirs)


def orders(size=40):
    shops = "nse"
    return [
        event(f"e{i}", 1000 + i, i % 7 + 0.5, shop=shops[i % 3], note=f"a w{i}", y="ab"[i % 2])
        for i in range(size)
    ]


def test_selectors_narrow_each_other(tmp_path):
    learn(model := tmp_path / "a" / "model", records := orders(), *TIMED, *FIELDS)
    span = "--since", "1970-01-01T00:16:50Z", "--until", "1022"
    assert "Forgot 2 records" in forget(model, *span, "--where", "SHOP=N", "--where", "y=a")
    assert "Forgot 1 record." in forget(model, "--ids", "e1,e2", "--where", "amount=2.5")
    source = write(tmp_path / "all.jsonl", records)
    assert "Forgot 1 record." in forget(model, source, "--since", "1039")
    kept = [r for r in records if r["id"] not in ("e12", "e18", "e2", "e39")]
    learn(expected := tmp_path / "b" / "model", kept, *TIMED, *FIELDS)
    assert_same(model, expected)


def test_a_mistake_is_named_and_changes_nothing(tmp_path):
    learn(model := tmp_path / "model", records := orders(), *TIMED, *FIELDS, "--label-wait", "10s")
    forget(model, "--ids", "e39")
    before = files_in(model)
    never = write(tmp_path / "never.jsonl", [records[38], records[0], records[1] | {"shop": "x"}])
    for selectors, cause in [
        ([], "Say which records"),
        (["--erase"], "Say which records"),
        (["--ids", "e0", "--erase"], "No kept event has the id 'e0'. Older records"),
        (["--ids", "e39"], "forgotten already"),
        (["--where", "colour=red"], "'colour' is not a field"),
        (["--where", "amount=dear"], "not a number"),
        (["--where", "shop"], "FIELD=VALUE"),
        (["--since", "noon"], "not a time"),
        (["--since", "1000", "--until", "1005"], "can only be named by a SOURCE"),
        ([never], "never learned"),
        ([write(tmp_path / "id.jsonl", [{"id": "e0"}])], "needs its features"),
    ]:
        assert cause in forget(model, *selectors, status=2)
    with ModelDirectory(model).writer():
        assert "POST /forget" in forget(model, "--ids", "e38", status=1)
    assert files_in(model) == before
    said = forget(model, "--since", "1000", "--until", "1032")
    assert "Forgot 2 records" in said
    assert "can only be named by a SOURCE" in said


@pytest.mark.parametrize("named", [TIMED, ["--label", "y", "--ignore", "id,at"]], ids=["id", "no"])
def test_other_records_are_subtracted_once(tmp_path, named):
    flags = [*named, *FIELDS, *["--label-wait", "10s"] * (named is TIMED)]
    records = [r | {"note": "a"} for r in orders()]
    learn(model := tmp_path / "a" / "model", records, *flags)
    source = write(tmp_path / "bad.jsonl", [*records[:3], records[-1], {"amount": "dear"}])
    assert "Forgot 4 records" in forget(model, source)
    assert "forgotten already" in forget(model, source, status=2)
    for _ in range(2):
        assert "Forgot 0 records" in forget(model, source, "--erase")
    learn(expected := tmp_path / "b" / "model", records[3:-1], *flags)
    assert_same(model, expected)
    learn(model, records[:3] + records[-1:], "--again")
    assert "Forgot 4 records" in forget(model, source)
    assert_same(model, expected)


def test_an_early_label_goes_and_another_event_with_the_id_stays(tmp_path):
    twins = [event("t", 1041, 1.5), event("t", 1042, 2.5)]
    learn(model := tmp_path / "model", [*orders(), *twins, label("x", "b", 1043)], *TIMED, *FIELDS)
    forget(model, "--ids", "x")
    forget(model, "--since", "1042")
    said = learn(model, [event("x", 1044), label("t", "c", 1045)]).stderr
    assert "so far: 1 waiting, 1 joined." in said
    shown = NaiveBayes.load(model).inspect()
    assert (shown["records"], shown["fields"]["amount"]["classes"]["c"]["mean"]) == (41, 1.5)


def with_secret():
    secret = SECRET | {"at": 1040}
    return [
        *orders(),
        *(secret, secret, label("zq-id", "a", 1041), label("zq-id", "zqlabel", 1042)),
        secret | {"at": "never"},
        event("other", "soon"),
        event("last", 1043, y="a"),
    ]


@pytest.mark.parametrize(
    ("flags", "earlier", "selector"),
    [
        ([], [], ["--ids", "zq-id"]),
        ([*FIELDS, "--adaptive"], ["--ids", "zq-id"], ["--where", "shop=zqshop"]),
        (
            ["--binned", "amount", "--default-label", "a", "--label-wait", "1h"],
            [],
            ["--since", 1040, "--until", 1041],
        ),
        ([*FIELDS, "--label-wait", "5s"], ["--where", "y=zqlabel"], ["--ids", "zq-id"]),
    ],
)
def test_an_erase_leaves_no_byte_of_them(tmp_path, flags, earlier, selector):
    learn(model := tmp_path / "model", with_secret(), *TIMED, *flags, "--snapshot-every", 21)
    if earlier:
        forget(model, *earlier)
    learn(model, [event("later", 1100, y="b")], "--output", tmp_path / "out.jsonl")
    (model / "events" / "x.arrow.partial").write_text("zqword")
    assert len(traces_in(files_in(model))) > 8
    forget(model, *selector, "--erase")
    assert not traces_in(files_in(model))
    assert "other" in json.loads((model / "rejected.jsonl").read_text())["record"]
    learn(model, [label("later", "a", 1101), event("next", 1102, y="b")])
    assert NaiveBayes.load(model).records == 43


@pytest.mark.parametrize("named", [TIMED, ["--label", "y", "--ignore", "id,at"]], ids=["id", "no"])
@pytest.mark.parametrize("flags", [[], ["--binned", "amount"], ["--adaptive"]], ids=str)
def test_an_erase_reaches_the_first_record_of_a_model_whose_kinds_are_final(tmp_path, named, flags):
    secret = SECRET | {"at": 999, "y": "a", "code": "zqword"}  # which the kind's reason quotes
    records = [r | {"amount": 7000.5 + r["at"] % 999} for r in orders(2100)]
    records = [r | {"code": [1, 2, "x"][i % 3]} for i, r in enumerate(records)]
    learn(model := tmp_path / "model", [secret, *records], *named, *flags)
    forget(model, write(tmp_path / "bad.jsonl", [secret]), "--erase")
    assert not traces_in(files_in(model))


def test_an_erase_of_records_without_ids_finds_them_among_the_refused(tmp_path):
    rows = ["amount,note,y", *(f"{i}.5,a b,{'ab'[i % 2]}" for i in range(40)), "dear,mine,a"]
    (tmp_path / "all.csv").write_text("\n".join([*rows, "7654.321,zqword,a", "zqshop,c,b\n"]))
    model = tmp_path / "model"
    run("learn", tmp_path / "all.csv", "--model", model, "--label", "y", *FIELDS[:2], *FIELDS[4:])
    bad = [{"amount": 7654.321, "note": "zqword", "y": "a"}, {"amount": "zqshop", "note": "c"}]
    bad[1]["y"] = "b"
    forget(model, write(tmp_path / "bad.jsonl", bad), "--erase")
    assert not traces_in(files_in(model))
    assert "mine" in (model / "rejected.jsonl").read_text()


@pytest.mark.parametrize("step", ["remove_rejected", "attach", "create", "remove", "detach"])
def test_an_erase_that_crashes_can_be_run_again(tmp_path, step):
    learn(model := tmp_path / "model", with_secret(), *TIMED, "--snapshot-every", 21)
    shutil.copytree(model, whole := tmp_path / "whole")
    selector = "--where", "shop=zqshop", "--erase"
    with mock.patch.object(Folder, step, side_effect=KeyboardInterrupt):
        forget(model, *selector, status=130)
    assert NaiveBayes.load(model).records in (41, 42)
    for each in (model, whole):
        forget(each, *selector)
    assert not traces_in(files_in(model))
    assert_same(model, whole)


def test_a_rollback_brings_them_back_to_be_forgotten_again(tmp_path):
    learn(model := tmp_path / "model", orders(), *FLAGS, "--ignore", "at", "--label-wait", 5)
    source = write(tmp_path / "bad.jsonl", orders()[:2])
    forget(model, source)
    run("rollback", "--model", model, "--to", 1)
    assert "Forgot 2 records" in forget(model, source)

"""A record that cannot be read is kept with its line and the cause, and the run goes on."""

import base64
import json
import tracemalloc

import pytest

from stream_nb.records.limits import MAX_DEPTH, MAX_FIELDS, MAX_RECORD_BYTES
from tests.cli import run

GOOD = {"csv": b"1.5,red,a", "jsonl": '{"n": 1.5, "c": "grün", "y": "a"}'.encode()}
BROKEN = {
    "csv": [b"1,red", b"1,red,a,b", b"x,red,a", b'1,"red,a', b"1e200,red,a", b"1,r\x1fd,a"],
    "jsonl": [
        *(b'{"n": 1.5, "c": "re', b'{"n": "x", "y": "a"}', b'{"n": 1} {"n": 2}', b"[1]", b"oops"),
        *(b'{"c": "\xff"}', b'{"c": "\\ud800"}', b'{"y": "a", "\\ud801": 1}', b'{"n": Infinity}'),
    ],
}


@pytest.fixture
def replay(write, tmp_path):
    def replay(suffix, lines, *options):
        header = [b"n,c,y"] * (suffix == "csv")
        source, rejected = write(f"x.{suffix}", b"\n".join(header + lines)), tmp_path / "rejected"
        options += "--label", "y", "--json", "--rejected", rejected, "--overwrite"
        report = run("replay", source, *options).json
        return report, [json.loads(line) for line in rejected.read_bytes().splitlines()]

    return replay


@pytest.mark.parametrize("suffix", GOOD)
def test_every_broken_line_is_kept_with_its_number(replay, suffix):
    lines, kinds = [GOOD[suffix]] * 3000, BROKEN[suffix]
    broken = {row: kinds[i % len(kinds)] for i, row in enumerate([*range(0, 3000, 100), 2999])}
    lines = [broken.get(row, line) for row, line in enumerate(lines)]
    report, rejected = replay(suffix, lines, "--numeric", "n", "--categorical", "c")
    assert (report["records"], report["rejected"]) == (3000 - len(broken), len(broken))
    assert [(entry["line"], original(entry)) for entry in rejected] == [
        (row + 1 + (suffix == "csv"), line) for row, line in broken.items()
    ]


def original(entry):
    return base64.b64decode(entry.get("record_base64", "")) or entry["record"].encode()


def test_one_bad_byte_in_utf8_spoils_only_its_record(replay):
    report, [entry] = replay("csv", ["1,grün,a".encode()] * 30 + [b"1,gr\xfcn,a"])
    assert (report["records"], entry["line"]) == (30, 32)
    assert "--encoding" in entry["cause"]


def nested(depth):
    return b'{"y": "a", "k": ' + b'{"k": ' * (depth - 1) + b"1" + b"}" * depth


def wide(fields):
    return json.dumps({"y": "a"} | dict.fromkeys(range(fields - 1))).encode()


@pytest.mark.parametrize(
    ("suffix", "make", "cause"),
    [
        ("jsonl", lambda: nested(MAX_DEPTH + 1), "levels deep"),
        ("jsonl", lambda: nested(100_000), "levels deep"),
        ("jsonl", lambda: wide(MAX_FIELDS + 1), "10,000 fields"),
        ("jsonl", lambda: b'{"c": "%s"}' % (b"x" * MAX_RECORD_BYTES), "8 MiB"),
        ("jsonl", lambda: b"x" * 3 * MAX_RECORD_BYTES, "8 MiB"),
        ("csv", lambda: b"1,%s,a" % (b"x" * MAX_RECORD_BYTES), "8 MiB"),
        ("csv", lambda: b'1,"%s",a' % (b"x" * 3 * MAX_RECORD_BYTES), "8 MiB"),
        ("csv", lambda: b"1," * 100_000, "100001 cells"),
    ],
)
def test_a_record_past_a_limit_is_refused_alone(replay, suffix, make, cause):
    good = [GOOD[suffix]] * 20
    report, [entry] = replay(suffix, [*good, make(), *good])
    assert (report["records"], entry["position"]) == (40, 21)
    assert cause in entry["cause"]


def test_a_record_at_a_limit_is_read(replay):
    report, rejected = replay("jsonl", [nested(MAX_DEPTH), wide(MAX_FIELDS)])
    assert (report["records"], rejected) == (2, [])


def test_an_endless_line_is_not_held_in_memory(tmp_path):
    source = tmp_path / "x.jsonl"
    with source.open("wb") as file:
        file.write((GOOD["jsonl"] + b"\n") * 20_000)
        file.seek(300 << 20)  # a hole, which takes no room on disk
        file.write(b"\n" + GOOD["jsonl"])
    run("replay", tmp_path / "x.jsonl", "--label", "y", "--strict", status=1)  # loads the libraries
    tracemalloc.start()
    try:
        report = run("replay", source, "--label", "y", "--json").json
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (report["records"], report["rejected"]) == (20_001, 1)
    assert peak < 100 << 20


def test_a_key_that_first_appears_late_is_learned(replay):
    report, _ = replay("jsonl", [GOOD["jsonl"]] * 70_000 + [b'{"y": "b", "late": {"key": 2}}'])
    assert report["fields"]["late.key"] == "numeric"


def test_strict_stops_at_the_first(write):
    source = write("x.csv", "n,y\n1,a\n2\n3,a\n")
    result = run("replay", source, "--label", "y", "--strict", "--output", "-", status=1)
    assert "line 3" in result.stderr
    assert [line["id"] for line in result.lines] == [1]


@pytest.mark.parametrize(("refused", "status"), [(500, 0), (501, 1)])
def test_a_source_that_is_mostly_refused_is_not_saved(write, tmp_path, refused, status):
    source = write(
        "x.csv", "n,y\n" + "1,a\n" * (1000 - refused) + "x,a\n" * refused + "1,a\n" * 999
    )
    model = tmp_path / "model"
    result = run("learn", source, "--label", "y", "--numeric", "n", "--model", model, status=status)
    assert ("501 of the first 1,000 records were refused" in result.stderr) == bool(status)
    run("inspect", "--model", model, status=status)

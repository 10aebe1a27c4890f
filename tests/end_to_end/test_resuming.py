"""Resuming needs no flags, and settings come from flags over a config over the snapshot."""

import pytest

from tests.end_to_end.workspace import lines, read_lines


@pytest.fixture
def learned(workspace):
    workspace.learn(workspace.file(lines(30)))
    return workspace


def test_the_snapshot_holds_the_settings(workspace, other):
    flags = "--half-life", 20, "--alpha", 0.5, "--case-sensitive", "--label-map", "c=b"
    workspace.learn(workspace.file(lines(30)), *flags)
    source = workspace.file(lines(60))
    workspace.run("learn", source)
    other.learn(source, *flags)
    assert workspace.summary() == other.summary()


def test_a_file_keeps_its_format_flags_and_others_do_not_get_them(workspace):
    rows = "1.5;a\n2.5;b\n"
    workspace.run("learn", workspace.file(rows, "in.csv"), "--no-header", "--label", 2)
    workspace.run("learn", workspace.file(rows + "3.5;b\n", "in.csv"))
    workspace.run("learn", workspace.file(rows + "3.5;b\n1.7;a\n", "in.csv"))
    assert (
        "--no-header"
        in workspace.run("learn", workspace.file("9;b\n8;b\n", "new.csv"), status=2).stderr
    )
    assert workspace.summary()["classes"] == {"a": 2, "b": 2}
    assert workspace.run("predict", workspace.file('{"1": 3.0}')).lines[0]["prediction"] == "b"


@pytest.mark.parametrize(
    "flags",
    [
        ("--label", "colour"),
        ("--categorical", "size"),
        ("--ignore", "colour"),
        ("--half-life", 10),
        ("--weight", "size"),
        ("--case-sensitive",),
    ],
)
def test_a_flag_that_contradicts_the_statistics_is_refused(learned, flags):
    before = learned.contents()
    learned.run("learn", learned.file(lines(40)), *flags, status=2)
    assert learned.contents() == before


def test_a_field_can_start_afresh_as_another_kind(learned):
    colour = learned.summary()["fields"]["colour"]
    learned.run("learn", learned.file(lines(30)), "--binned", "size", "--reset-field", "size")
    summary = learned.summary()
    assert (summary["fields"]["size"]["kind"], summary["fields"]["size"]["distinct"]) == (
        "binned",
        0,
    )
    assert (summary["records"], summary["fields"]["colour"]) == (30, colour)


def test_smoothing_may_change_at_any_time(learned, other):
    source = learned.file(lines(30))
    other.learn(source, "--alpha", 5)
    expected = other.run("predict", source).lines
    assert learned.run("predict", source).lines != expected
    assert learned.run("predict", source, "--alpha", 5).lines == expected
    learned.run("learn", source, "--alpha", 5)
    assert learned.run("predict", source).lines == expected


def test_a_config_gives_settings_and_options_and_flags_win(workspace):
    config = workspace.file(
        f"""
        label = "y"
        id = "n"
        alpha = 2.0
        prior_alpha = 3
        snapshot-every = 10
        output = "{workspace.output}"
        [fields]
        size = {{ kind = "binned", edges = [97.5, 98.5] }}
        colour = "text"
        """,
        "config.toml",
    )
    source = workspace.file(lines(30))
    workspace.run("learn", source, "--config", config, "--alpha", 0.5, "--categorical", "colour")
    settings = workspace.summary()["settings"]
    assert (settings["alpha"], settings["prior_alpha"]) == (0.5, 3)
    assert settings["fields"] == {
        "size": {"kind": "binned", "edges": [97.5, 98.5]},
        "colour": {"kind": "categorical"},
    }
    assert (workspace.version, len(read_lines(workspace.output))) == (3, 30)


def test_one_config_serves_learn_and_predict(workspace):
    text = 'label = 2\nno_header = true\nsnapshot_every = "5s"\n[fields]\n1 = "categorical"'
    config, source = workspace.file(text, "config.toml"), workspace.file("7,a\n8,b\n", "in.csv")
    for _ in range(2):
        workspace.run("learn", source, "--config", config)
    predictions = workspace.run("predict", source, "--config", config).lines
    assert [line["prediction"] for line in predictions] == ["a", "b"]


@pytest.mark.parametrize("command", ["learn", "predict"])
@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("label = ", "Cannot read the config"),
        ("alfa = 1", "alfa"),
        ("alpha = -1", "alpha"),
        ("fields = 3", "fields"),
        ("costs = 3", "costs"),
        ("costs = { a = 3 }", "costs"),
        ("label_map = 3", "label_map"),
        ("strict = 3", "strict"),
        ("top = 0", "top"),
        ("[fields]\nextra = 'number'", "extra"),
    ],
)
def test_a_wrong_config_is_explained(learned, command, text, named):
    flags = ("--cost", "a:b=2", *(["--label-map", "c=b"] if command == "learn" else []))
    config, source = learned.file(text, "config.toml"), learned.file(lines(3))
    result = learned.run(command, source, "--config", config, "--output=-", *flags, status=2)
    assert named in result.stderr.replace(str(learned.folder), "")


def test_a_feature_becomes_the_id_only_once_it_is_reset(workspace):
    workspace.run("learn", workspace.file(lines(30)), "--label", "y")
    source = workspace.file(lines(40))
    assert "--reset-field 'n'" in workspace.run("learn", source, "--id", "n", status=2).stderr
    workspace.run("replay", source, "--id", "n", status=2)
    workspace.run("replay", source, "--id", "n", "--frozen")
    workspace.run("predict", source, "--id", "n")
    workspace.run("learn", source, "--id", "n", "--reset-field", "n")
    assert (workspace.records, list(workspace.summary()["fields"])) == (40, ["size", "colour"])

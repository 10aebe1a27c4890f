import pytest
from river import evaluate, metrics, naive_bayes

from tests.cli import run

FIGURES = ("accuracy", "log_loss", "roc_auc", "f1")


def figures_of(result):
    return {name: result[name] for name in FIGURES}


def test_each_variant_scores_as_it_would_alone(replay, records):
    timed = [record | {"at": 1e9 + 60 * i} for i, record in enumerate(records)]
    timed[1100:] = [record | {"late": "a"} for record in timed[1100:]]
    specs = ("alpha=0.1,1", "half_life=none,100,1h")
    rows = replay("--time", "at", "--json", "--compare", *specs, of=timed).json["comparison"]
    assert len({row["log_loss"] for row in rows}) == 6
    for row in rows:
        alpha, half_life = row["settings"].values()
        options = ["--alpha", alpha, *(["--half-life", half_life] if half_life else [])]
        alone = replay("--time", "at", "--json", *options, of=timed).json
        assert figures_of(row) == figures_of(alone)


@pytest.mark.parametrize(("figure", "descending"), [("accuracy", True), ("log_loss", False)])
def test_the_winner_leads_and_its_config_repeats_it(replay, tmp_path, figure, descending):
    config, specs = tmp_path / "best.toml", "alpha=1,50 half_life=none,20,200"
    result = replay(
        "--compare", specs, "--rank-by", figure, "--write-config", config, "--json"
    ).json
    values = [row[figure] for row in result["comparison"]]
    assert values == sorted(values, reverse=descending)
    assert (result["winner"], result[figure]) == (result["comparison"][0]["name"], values[0])
    again = run("replay", tmp_path / "log.jsonl", "--config", config, "--json").json
    assert figures_of(again) == figures_of(result)


@pytest.mark.parametrize(
    "options", ["--shuffle 0", "--delay 40 --positive odd --window 50", "--time at --delay known"]
)
def test_a_written_config_gives_the_same_result_alone(replay, records, tmp_path, options):
    timed = [r | {"at": 1e9 + 60 * i, "known": 1e9 + 70 * i} for i, r in enumerate(records)]
    config, log = tmp_path / "best.toml", tmp_path / "log.jsonl"
    first = replay(*options.split(), "--write-config", config, "--json", of=timed).json
    assert run("replay", log, "--config", config, "--json").json == first
    run("learn", log, "--config", config, "--model", tmp_path / "model")


def test_the_winner_is_named_with_its_margin(replay):
    done = replay("--compare", "half_life=none,100", "--json")
    gap = done.json["right"] - replay("--json").json["right"]
    margin = f"{gap / 12:.2f} points ({gap} of 1,200 records) in accuracy"
    assert f"The winner is half_life=100, ahead of half_life=none by {margin}." in done.stderr
    tie = replay("--compare", "memory=1GB,2GB").stderr
    assert "accuracy does not tell it from memory=2GB. Nor does log loss." in tie


@pytest.mark.parametrize("options", [(), ("--delay", "30")])
def test_the_adaptive_mode_is_compared_with_the_plain_model(replay, tmp_path, options):
    config, options = tmp_path / "best.toml", (*options, "--json")
    result = replay("--compare", "adaptive=false,true", "--write-config", config, *options).json
    adaptive, plain = result["comparison"]
    assert figures_of(plain) == figures_of(replay(*options).json)
    assert figures_of(adaptive) == figures_of(replay("--adaptive", *options).json)
    assert figures_of(adaptive) == figures_of(replay("--config", config, *options).json)


def test_a_frozen_adaptive_model_answers_as_predict_does(records, write, tmp_path):
    model = ("--model", tmp_path / "model")
    run("learn", write(records[:300]), "--label", "y", "--adaptive", *model)
    later = write([records[300] | {"y": "unseen"}, *records[301:]])
    frozen = run("replay", later, *model, "--frozen", "--output", "-").lines
    assert frozen == run("predict", later, *model).lines


def test_variants_of_a_model_share_no_statistics(records, write, tmp_path):
    run("learn", write(records[:300]), "--label", "y", "--model", tmp_path / "model")
    options = ("replay", write(records[300:]), "--model", tmp_path / "model", "--json")
    for row in run(*options, "--compare", "alpha=1,9").json["comparison"]:
        assert figures_of(row) == figures_of(
            run(*options, "--alpha", row["settings"]["alpha"]).json
        )


def test_a_warning_about_the_records_is_given_once(replay, records):
    done = replay("--compare", "alpha=1,2,3", of=[*records, records[0] | {"y": "ok."}])
    assert done.stderr.count("only by punctuation") == 1


@pytest.mark.parametrize(
    ("field", "model", "prepare"),
    [
        ("size", naive_bayes.GaussianNB, lambda size: {"size": size}),
        ("colour", naive_bayes.CategoricalNB, lambda colour: {"colour": colour}),
        ("note", naive_bayes.MultinomialNB, lambda n: {w: n.split().count(w) for w in n.split()}),
    ],
)
def test_river_scores_as_it_does_on_its_own(replay, records, field, model, prepare):
    narrow = [{field: record[field], "y": record["y"]} for record in records[:400]]
    result = replay("--against", "river", "--json", of=narrow).json
    (row,) = (row for row in result["comparison"] if row["name"] == "river")
    examples = [(prepare(record[field]), record["y"]) for record in narrow]
    theirs = evaluate.progressive_val_score(examples, model(), metrics.Accuracy())
    assert row["accuracy"] == pytest.approx(theirs.cm.total_true_positives / len(narrow))
    assert result["winner"] == "stream-nb"


def test_river_gets_all_kinds_of_field_together(replay, records):
    rows = replay("--against", "river", "--json", of=records[:400]).json["comparison"]
    assert rows[0]["accuracy"] == pytest.approx(rows[1]["accuracy"], abs=0.02)


def test_a_written_config_refuses_no_record_that_the_replay_learned(tmp_path):
    source, config = tmp_path / "in.csv", tmp_path / "best.toml"
    rows = [f"{'lots' if n == 70 else n * 1.37},{'ab'[n % 2]}\n" for n in range(200)]
    source.write_text("x,y\n" + "".join(rows))
    first = run("replay", source, "--label", "y", "--write-config", config, "--json").json
    second = run("replay", source, "--config", config, "--json").json
    assert (first["misfits"], second["rejected"], second["records"]) == (1, 0, 200)

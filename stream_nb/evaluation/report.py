"""A replay's result as tables and remarks for the terminal, and as one HTML file."""

import json
from collections.abc import Sequence
from html import escape
from importlib.metadata import version
from pathlib import Path
from string import Template
from typing import Any, NamedTuple

from stream_nb.evaluation.charts import ASSETS, charts, natural_order
from stream_nb.evaluation.classification import PER_CLASS
from stream_nb.evaluation.drift import describe

_TITLES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "kappa": "kappa",
    "precision": "precision",
    "recall": "recall",
    "f1": "F1",
    "roc_auc": "ROC AUC",
    "average_precision": "average precision",
    "log_loss": "log loss",
    "brier": "Brier score",
    "calibration_error": "calibration error",
    "coverage": "coverage",
    "answered_accuracy": "accuracy when it answers",
    "majority_accuracy": "baseline: majority class",
    "previous_accuracy": "baseline: previous label",
    "prior_log_loss": "baseline: log loss of the prior",
}
FIGURES = tuple(_TITLES)

_IN_PERCENT = ("precision", "recall", "f1", "coverage", *(f for f in FIGURES if "accuracy" in f))
_BASELINES = {"majority_accuracy": "majority class", "previous_accuracy": "previous label"}
_LEAST_POSITIVES = 10  # in the window, to judge the model by it
_MARKS = 3  # that are put in words
_HEADLINE = ("accuracy", *_BASELINES, "log_loss", "calibration_error")
_CLASSES = 200  # in the HTML file


class Table(NamedTuple):
    """A table of text. The first column holds names, and the others figures."""

    title: str
    header: list[str]
    rows: list[list[str]]


def tables(result: dict[str, Any], most_classes: int) -> list[Table]:
    """The tables for `result`, which is what `replay --json` prints."""
    found = [_ranking(result)] if "comparison" in result else []
    found += [_figures(result), *([_thresholds(result)] if result.get("thresholds") else [])]
    return [*found, _classes(result["classes"], most_classes)]


def _formatted(figure: str, value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.2%}" if figure in _IN_PERCENT else f"{value:.4f}"


def _difference(figure: str, value: float) -> str:
    """With a sign, and with as many digits as it takes to show one that is not 0."""
    size, digits, unit = (100 * value, 2, " points") if figure in _IN_PERCENT else (value, 4, "")
    return f"{size:+.{digits}f}{unit}" if round(size, digits) else f"{size:+.1g}{unit}"


def is_sorted_by_label(report: dict[str, Any]) -> bool:
    """Whether each class comes in about one run, where chance would give several times as many."""
    records, sizes = report["records"], [own["records"] for own in report["classes"].values()]
    if not records:
        return False
    runs, classes = records * (1 - report["previous_accuracy"]), sum(map(bool, sizes))
    by_chance = records - sum(size * size for size in sizes) / records
    return bool(classes > 1 and runs < 1.4 * classes and by_chance > 4 * runs)


def remarks(result: dict[str, Any]) -> list[str]:
    """Sentences that name the winner, and warn of what the figures alone might hide."""
    if not result["records"]:
        return ["No labelled record was read, so there is nothing to score."]
    cut_short = ["The replay was stopped before the end of its input."] * result["interrupted"]
    winner = [_about_the_winner(result)] if "comparison" in result else []
    return cut_short + winner + _about_the_score(result)


def _about_the_winner(result: dict[str, Any]) -> str:
    figure, rows, winner = result["ranked_by"], result["comparison"], result["winner"]
    rival = next(row for row in rows if row["name"] != winner)
    name, title = rival["name"], _title(figure, result)
    if None in (result[figure], rival[figure]) or result[figure] == rival[figure]:
        gap = abs(result["log_loss"] - rival["log_loss"])
        decided = f"In log loss they differ by {gap:.2g}." if gap else "Nor does log loss."
        return f"The winner is {winner}, but {title} does not tell it from {name}. {decided}"
    gap = abs(result[figure] - rival[figure])
    margin = _difference(figure, gap).lstrip("+")
    if figure == "accuracy":
        margin += f" ({gap * result['records']:,.0f} of {result['records']:,} records)"
    if rival is rows[0]:
        return f"{name} beats {winner}, the best of our models, by {margin} in {title}."
    return f"The winner is {winner}, ahead of {name} by {margin} in {title}."


def _about_the_score(result: dict[str, Any]) -> list[str]:
    if result["sorted_by_label"] and result["frozen"]:
        return ["The input is sorted by label, so baselines, window and drift marks say little."]
    if result["sorted_by_label"]:
        return [
            "The input is sorted by label, so these figures say little. Replay with --shuffle 1."
        ]
    judge = _about_the_positive if "positive" in result else _about_accuracy
    if provisional := result["provisional"]:
        caveat = (
            f"Labels may still come for {provisional:,} of the newest records. Until then they "
            "count as the default label, so predicting another class for them counts as a mistake."
        )
        return [*judge(result, result), caveat]  # the window lacks its labels, so it is not judged
    found = judge(result, result["window"])
    drift = result["drift"]
    if count := drift["rises"] + drift["falls"]:
        latest = "; ".join(map(describe, drift["marks"][-_MARKS:]))
        lead = f"Drift, {count:,} times, most lately" if count > _MARKS else "Drift"
        found.append(f"{lead}: {latest}.")
    return found


def _about_accuracy(result: dict[str, Any], window: dict[str, Any]) -> list[str]:
    """The baselines that the model does not beat, and where the latest records say otherwise."""
    found, lately = [], []
    last, ours = f"On the last {window['records']:,} records", f"{window['accuracy']:.2%}"
    for key, name in _BASELINES.items():
        theirs = f"{window[key]:.2%}"
        if result[key] >= result["accuracy"]:
            found.append(f"The model does not beat guessing the {name} ({result[key]:.2%}).")
            if window["accuracy"] > window[key]:
                found[-1] += f" {last} it does, by {ours} to {theirs}."
        elif window[key] > window["accuracy"]:
            lately.append(f"the {name} ({theirs})")
    if lately:
        found.append(f"{last}, the model ({ours}) loses to guessing {' and '.join(lately)}.")
    return found


def _about_the_positive(result: dict[str, Any], window: dict[str, Any]) -> list[str]:
    """A rare class is worth some accuracy, so the baseline is to flag records at random."""
    name = result["positive"]
    if not _share_of_positive(result, result):
        return [f"No record has the label {name!r}, so the model cannot be judged on it."]
    periods = {"The model": result}
    if window["classes"].get(name, {}).get("records", 0) >= _LEAST_POSITIVES:
        periods[f"On the last {window['records']:,} records, the model"] = window
    for model, period in periods.items():
        share, auc = _share_of_positive(result, period), period["roc_auc"]
        if auc is not None and (auc <= 0.5 or period["average_precision"] <= share):
            return [f"{model} does not beat flagging {name!r} at random (precision {share:.2%})."]
        if not period["recall"]:
            cure = "Pick a threshold from the table, and set it with --cost."
            return [f"{model} finds no {name!r}, though it ranks them better than chance. {cure}"]
    return []


def _share_of_positive(result: dict[str, Any], period: dict[str, Any]) -> float:
    own = period["classes"].get(result["positive"])
    return float(own["records"] / period["records"]) if own else 0.0


def in_brief(result: dict[str, Any]) -> str:
    """The figures that a limit can be set on, in one sentence."""
    figures = ["accuracy", "log_loss", *(["recall", "precision"] if "positive" in result else [])]
    listed = ", ".join(f"{_title(f, result)} {_formatted(f, result[f])}" for f in figures)
    return f"Scored {result['records']:,} records and refused {result['rejected']:,}: {listed}."


def _title(figure: str, result: dict[str, Any]) -> str:
    of_whom = f"of {result['positive']}" if "positive" in result else "(mean)"
    return f"{_TITLES[figure]} {of_whom}" if figure in PER_CLASS else _TITLES[figure]


def _figures(result: dict[str, Any]) -> Table:
    periods = {f"all {result['records']:,}": result}
    if result["window"]["records"] < result["records"]:
        periods[f"last {result['window']['records']:,}"] = result["window"]
    abstains = result["coverage"] < 0.99995 and result["unanswered"] > 1
    rows = [
        [_title(figure, result)]
        + [_formatted(figure, figures[figure]) for figures in periods.values()]
        for figure in _TITLES
        if abstains or figure not in ("coverage", "answered_accuracy")
    ]
    if "positive" in result:
        shares = (_share_of_positive(result, period) for period in periods.values())
        rows.append(["baseline: precision at random", *(f"{share:.2%}" for share in shares)])
    title = f"Score of {result['winner']}" if "winner" in result else "Score"
    return Table(title, ["labelled records", *periods], rows)


def _classes(classes: dict[str, Any], most: int) -> Table:
    title, names = "Classes", sorted(classes, key=natural_order)
    if len(names) > most:
        title = f"The {most} weakest of {len(names):,} classes"
        names = sorted(names, key=lambda name: classes[name]["f1"])[:most]
    rows = [
        [
            name,
            f"{classes[name]['records']:,}",
            *(_formatted(f, classes[name][f]) for f in PER_CLASS),
        ]
        for name in names
    ]
    return Table(title, ["class", "records", *(_TITLES[f] for f in PER_CLASS)], rows)


def _thresholds(result: dict[str, Any]) -> Table:
    figures = ("precision", "recall", "f1")
    rows = [
        [f"{row['threshold']:g}", f"{row['flagged']:,}", *(_formatted(f, row[f]) for f in figures)]
        for row in result["thresholds"]
    ]
    header = ["probability at least", "flagged", *(_TITLES[f] for f in figures)]
    return Table(f"Flagging {result['positive']}", header, rows)


def _ranking(result: dict[str, Any]) -> Table:
    by = result["ranked_by"]
    others = [f for f in ("accuracy", "log_loss", "f1", "roc_auc") if f != by]

    def margin(row: dict[str, Any]) -> str:
        if row["name"] == result["winner"]:
            return "winner"
        return "-" if None in (row[by], result[by]) else _difference(by, row[by] - result[by])

    rows = [
        [row["name"], margin(row), *(_formatted(f, row[f]) for f in (by, *others))]
        for row in result["comparison"]
    ]
    header = ["model", "margin", *(_TITLES[f] for f in (by, *others))]
    return Table(f"Ranked by {_TITLES[by]}", header, rows)


def report_page(
    result: dict[str, Any], fields: Sequence[dict[str, Any]], command: str, said: Sequence[str]
) -> bytes:
    """The HTML file, which needs no network. It shows `informative_fields` and `remarks`."""
    template = Template(Path(__file__).with_name("report.html").read_text("utf-8"))
    assets = {name.replace(".", "_"): path.read_text("utf-8") for name, path in ASSETS.items()}
    found = tables(result, _CLASSES) if result["records"] else []
    ranking = found[: "comparison" in result]
    headline = PER_CLASS if "positive" in result else _HEADLINE
    counts = ("records", "scored"), ("unlabelled", "unlabelled"), ("rejected", "rejected")
    page = template.substitute(
        assets,
        label=escape(result["label"]),
        counts=", ".join(f"{result[key]:,} {name}" for key, name in counts),
        version=version("stream-nb"),
        command=escape(command),
        remarks="".join(f'<p class="card remark">{escape(text)}</p>' for text in said),
        headline="".join(_html_tile(figure, result) for figure in headline),
        ranking="".join(map(_html_table, ranking)),
        tables="".join(map(_html_table, found[len(ranking) :])),
        charts=json.dumps(charts(result, fields)).replace("<", "\\u003c"),
    )
    return page.encode(errors="replace")


def _html_tile(figure: str, result: dict[str, Any]) -> str:
    title, value = escape(_title(figure, result)), _formatted(figure, result[figure])
    return f'<div class="card"><dt>{title}</dt><dd>{value}</dd></div>'


def _html_table(table: Table) -> str:
    def row(tag: str, cells: list[str]) -> str:
        wrapping = (escape(cell).replace("_", "_<wbr>") for cell in cells)
        start = '<tr class="winner">' if cells[1] == "winner" else "<tr>"
        return start + "".join(f"<{tag}>{cell}</{tag}>" for cell in wrapping) + "</tr>\n"

    rows = "".join(row("td", cells) for cells in table.rows)
    content = f'<table class="figures"><thead>{row("th", table.header)}</thead>{rows}</table>'
    return (
        f'<section class="card{" wide" * (len(table.header) > 5)}"><h2>{escape(table.title)}</h2>'
        f'<div class="scroll" tabindex="0">{content}</div></section>'
    )

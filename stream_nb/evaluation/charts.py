"""The charts of the report and the live page, as plain data that charts.js draws.

Curves are Plotly figures. Whatever shows a user's names is a table, where they can wrap.
"""

import re
import textwrap
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from stream_nb.evaluation.drift import describe
from stream_nb.evaluation.roc import DETAILED

Chart = dict[str, Any]  # id, title, note, wide; and a table, a matrix, or plotly's data and layout

_HERE = Path(__file__).parent
_PLOTLY = Path(getattr(find_spec("plotly"), "origin", "")).parent  # importing it is slow
ASSETS = {
    "plotly.min.js": _PLOTLY / "package_data" / "plotly.min.js",
    "charts.js": _HERE / "charts.js",
    "charts.css": _HERE / "charts.css",
}

_BLUE, _ORANGE, _GREEN, _RED, _GREY = "#3b82f6", "#e08a1e", "#1fa27a", "#e5484d", "#8b93a1"
_PERCENT = {"tickformat": ".0%", "hoverformat": ".1%"}
_UNIT = _PERCENT | {"range": [-0.02, 1.02]}
_RECORDS = {"title": {"text": "labelled records"}, "hoverformat": ",d"}
_FIELDS, _PAIRS, _CLASSES = 15, 10, 100  # at most so many are shown


def charts(report: dict[str, Any], fields: Sequence[dict[str, Any]] = ()) -> list[Chart]:
    """The charts that have something to show, from `Metrics.report` and `informative_fields`."""
    found = [_accuracy(report), _log_loss(report)] if report["records"] else []
    found += [_reliability(report)] if report["reliability"] else []
    found += [_thresholds(report)] if report.get("thresholds") else []
    found += [_fields(fields[:_FIELDS])] if len(fields) > 1 else []
    confusion = report["confusion"]
    pairs = _confused_pairs(confusion) if len(confusion["labels"]) > 2 else []
    found += [_confused(pairs, None in confusion["labels"])] if pairs else []
    return found + ([_confusion(confusion)] if report["records"] else [])


def natural_order(name: str) -> list[str | tuple[int, str]]:
    """A sort key that ignores case, and puts class 2 before class 10."""
    parts = re.split(r"([0-9]+)", name.casefold())
    return [(len(part), part) if i % 2 else part for i, part in enumerate(parts)]


def _card(name: str, title: str, note: str, wide: bool = False, **content: Any) -> Chart:
    return {"id": name, "title": title, "note": note, "wide": wide, **content}


def _chart(name: str, title: str, note: str, data: list[Any], **layout: Any) -> Chart:
    return _card(name, title, note, layout.pop("wide", False), data=data, layout=layout)


def _line(name: str, x: Any, y: Any, colour: str, width: float = 2, dash: str = "solid") -> Any:
    line = {"color": colour, "width": width, "dash": dash}
    return {"name": name, "x": x, "y": y, "mode": "lines" if x[1:] else "markers", "line": line}


def _model_lines(curves: dict[str, Any], figure: str) -> list[Any]:
    x, span = curves["records"], curves["span"]
    return [
        _line(f"last {span:,}", x, curves["recent"][figure], _BLUE, 1),
        _line("from the start", x, curves["running"][figure], _BLUE, 3),
    ]


def _accuracy(report: dict[str, Any]) -> Chart:
    curves, marks = report["curves"], report["drift"]["marks"]
    x, running = curves["records"], curves["running"]
    data = [
        *_model_lines(curves, "accuracy"),
        _line("majority class", x, running["majority_accuracy"], _GREY, dash="dash"),
        _line("previous label", x, running["previous_accuracy"], _ORANGE, dash="dot"),
    ]
    rose = [mark["at_first"] > mark["before"] for mark in marks]
    colours = [_RED if worse else _GREEN for worse in rose]
    drift = {
        "name": "drift",
        "mode": "markers",
        "x": [mark["record"] for mark in marks],
        "y": [1.04] * len(marks),
        "text": ["<br>".join(textwrap.wrap(describe(mark), 36)) for mark in marks],
        "hoverinfo": "text",
        "marker": {
            "color": colours,
            "size": 10,
            "symbol": ["triangle-down" if worse else "triangle-up" for worse in rose],
        },
    }
    shapes = [
        {"type": "line", "x0": at, "x1": at, "y0": 0, "y1": 1.04, "opacity": 0.35}
        | {"line": {"color": colour, "width": 1}}
        for at, colour in zip(drift["x"], colours, strict=True)
    ]
    return _chart(
        "accuracy",
        "Accuracy",
        "Beside two guesses that use no fields."
        + " Triangles mark where the accuracy changed." * bool(marks),
        [*data, drift] if marks else data,
        xaxis=_RECORDS,
        yaxis=_PERCENT | {"range": [0, 1.08]},
        shapes=shapes,
        hovermode="x unified",
        wide=True,
    )


def _log_loss(report: dict[str, Any]) -> Chart:
    curves = report["curves"]
    # The first records have no prediction, and their loss would flatten the rest of the curve.
    later = len(curves["records"]) // 10
    prior = curves["running"]["prior_log_loss"]
    data = _model_lines(curves, "log_loss")
    data.append(_line("class frequencies", curves["records"], prior, _GREY, dash="dash"))
    top = max(max(line["y"][later:]) for line in data)
    return _chart(
        "log-loss",
        "Log loss",
        "Lower is better. It punishes confident mistakes.",
        data,
        xaxis=_RECORDS,
        yaxis={"range": [0, 1.1 * top or 1], "hoverformat": ".4f"},
        hovermode="x unified",
    )


def _reliability(report: dict[str, Any]) -> Chart:
    bins = report["reliability"]
    x, y, records = ([b[key] for b in bins] for key in ("confidence", "accuracy", "records"))
    model = _line("model", x, y, _BLUE) | {
        "mode": "lines+markers",
        "marker": {"size": [5 + 15 * (n / max(records)) ** 0.5 for n in records], "opacity": 1},
        "customdata": records,
        "hovertemplate": "said %{x}, was right in %{y}<br>%{customdata:,} records<extra></extra>",
    }
    return _chart(
        "reliability",
        "Reliability",
        "Below the diagonal, the model is surer than it should be. Larger dots hold more records.",
        [_line("perfect", [0, 1], [0, 1], _GREY, 1, "dash") | {"hoverinfo": "skip"}, model],
        xaxis=_UNIT | {"title": {"text": "probability of the likeliest class"}},
        yaxis=_UNIT | {"title": {"text": "right"}},
        showlegend=False,
    )


def _thresholds(report: dict[str, Any]) -> Chart:
    rows = report["thresholds"]
    x = [f"{row['threshold']:g}" for row in rows]
    figures = {"precision": _BLUE, "recall": _ORANGE, "f1": _GREEN}
    return _chart(
        "thresholds",
        f"Flagging {report['positive']}",
        "What comes of flagging each record whose probability is at least the threshold.",
        [_line(name, x, [row[name] for row in rows], colour) for name, colour in figures.items()],
        xaxis={"type": "category", "title": {"text": "threshold"}},
        yaxis=_UNIT,
        hovermode="x unified",
    )


def _fields(fields: Sequence[dict[str, Any]]) -> Chart:
    return _card(
        "fields",
        "The most telling fields",
        "How much each alone tells of the label. Text and very skewed numbers are overrated.",
        table={
            "header": ["field", "kind", "tells"],
            "rows": [[f["name"], f["kind"], f"{f['information']:.1%}"] for f in fields],
            "names": 1,
            "bars": [field["information"] for field in fields],
        },
    )


def _totals(confusion: dict[str, Any]) -> list[int]:
    """The records of each actual class."""
    rows = zip(confusion["matrix"], confusion["unanswered"], strict=True)
    return [sum(row) + unanswered for row, unanswered in rows]


def _confused_pairs(confusion: dict[str, Any]) -> list[tuple[str, str, int, float]]:
    """The commonest mistakes: actual class, predicted class, records, share of the actual class."""
    labels, totals = confusion["labels"], _totals(confusion)
    pairs = [
        (actual, predicted, records, records / total)
        for actual, row, total in zip(labels, confusion["matrix"], totals, strict=True)
        for predicted, records in zip(labels, row, strict=True)
        if records and actual != predicted and None not in (actual, predicted)
    ]
    return sorted(pairs, key=lambda pair: pair[2:], reverse=True)[:_PAIRS]


def _confused(pairs: list[tuple[str, str, int, float]], pooled: bool) -> Chart:
    among = f" among the first {DETAILED} classes" if pooled else ""
    return _card(
        "confused",
        "The most confused pairs",
        f"The commonest mistakes{among}. The share is of the records of the actual class.",
        wide=len(pairs) == _PAIRS,
        table={
            "header": ["actual", "predicted", "records", "share"],
            "rows": [[a, p, f"{records:,}", f"{share:.1%}"] for a, p, records, share in pairs],
            "names": 2,
            "bars": [records for _, _, records, _ in pairs],
        },
    )


def _confusion(confusion: dict[str, Any]) -> Chart:
    labels, unanswered, totals = confusion["labels"], confusion["unanswered"], _totals(confusion)
    shown = sorted(range(len(labels)), key=lambda c: -totals[c])[:_CLASSES]
    shown.sort(key=lambda c: (labels[c] is None, natural_order(labels[c] or "")))
    actual = ["(others)" if labels[c] is None else labels[c] for c in shown]
    predicted = [*actual, "(none)"] if any(unanswered) else actual
    counts = [[*(confusion["matrix"][a][p] for p in shown), unanswered[a]] for a in shown]
    cut = f" Only the {_CLASSES} commonest classes are shown." if len(labels) > _CLASSES else ""
    return _card(
        "confusion",
        "Confusion matrix",
        f"A row for each actual class, and a column for each predicted one.{cut}",
        wide=len(shown) > 6,
        matrix={
            "actual": actual,
            "predicted": predicted,
            "counts": [row[: len(predicted)] for row in counts],
            "totals": [totals[a] for a in shown],
        },
    )

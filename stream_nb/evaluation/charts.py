"""Plotly figures as plain data. Their colours suit a light page and a dark one."""

import html
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from stream_nb.evaluation.drift import describe

Chart = dict[str, Any]  # id, title, note, wide, and plotly's data and layout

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
_FIELDS, _CLASSES, _LABEL = 15, 100, 28  # at most so many are drawn, and so many characters


def charts(report: dict[str, Any], fields: Sequence[dict[str, Any]] = ()) -> list[Chart]:
    """The charts that have something to show, from `Metrics.report` and `informative_fields`."""
    found = [_accuracy(report), _log_loss(report)] if report["records"] else []
    found += [_reliability(report)] if report["reliability"] else []
    found += [_thresholds(report)] if report.get("thresholds") else []
    found += [_fields(fields[:_FIELDS])] if len(fields) > 1 else []
    return found + ([_confusion(report["confusion"])] if report["records"] else [])


def as_text(label: str, length: int = 80) -> str:
    """Plotly reads tags and entities in every string. It knows no entity for a quote."""
    short = label if len(label) <= length else f"{label[: length - 1]}…"
    return html.escape(short, quote=False).replace("%{", "%&#123;").replace("$", "&#36;")


def _chart(name: str, title: str, note: str, data: list[Any], **layout: Any) -> Chart:
    wide = layout.pop("wide", False)
    return {"id": name, "title": title, "note": note, "wide": wide, "data": data, "layout": layout}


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
    rose = [mark["after"] > mark["before"] for mark in marks]
    colours = [_RED if worse else _GREEN for worse in rose]
    drift = {
        "name": "drift",
        "mode": "markers",
        "x": [mark["record"] for mark in marks],
        "y": [1.04] * len(marks),
        "text": [describe(mark) for mark in marks],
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
        "Beside two guesses that use no fields. Triangles mark where the accuracy changed.",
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
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": [field["information"] for field in fields],
        "y": list(range(len(fields))),
        "hovertext": [f"{as_text(field['name'])} ({field['kind']})" for field in fields],
        "hoverinfo": "text+x",
        "marker": {"color": _BLUE},
    }
    rows = {"range": [max(len(fields), 5) - 0.5, -0.5]}
    return _chart(
        "fields",
        "The most telling fields",
        "How much each alone tells of the label. Text and very skewed numbers are overrated.",
        [bars],
        xaxis={"tickformat": ".1~%", "rangemode": "nonnegative"},
        yaxis=_labelled_axis([field["name"] for field in fields]) | rows,
    )


def _confusion(confusion: dict[str, Any]) -> Chart:
    labels = ["(others)" if label is None else label for label in confusion["labels"]]
    matrix, unanswered = confusion["matrix"], confusion["unanswered"]
    totals = [sum(row) + none for row, none in zip(matrix, unanswered, strict=True)]
    shown = sorted(sorted(range(len(labels)), key=lambda c: -totals[c])[:_CLASSES])
    actual = [labels[c] for c in shown]
    predicted = [*actual, "(none)"] if any(unanswered) else actual
    counts = [[*(matrix[a][p] for p in shown), unanswered[a]][: len(predicted)] for a in shown]
    few = len(shown) <= 12
    heatmap = {
        "type": "heatmap",
        "z": [
            [round(n / totals[a], 4) if n else None for n in row]
            for a, row in zip(shown, counts, strict=True)
        ],
        "customdata": counts,
        "hovertext": [
            [
                f"{as_text(a)} → {as_text(p)}" if n else ""
                for p, n in zip(predicted, row, strict=True)
            ]
            for a, row in zip(actual, counts, strict=True)
        ],
        "hovertemplate": "%{hovertext}<br>%{customdata:,} records, %{z:.1%}<extra></extra>",
        "hoverongaps": False,
        "text": [[f"{n:,}" if n else "" for n in row] for row in counts] if few else None,
        "texttemplate": "%{text}" if few else None,
        "colorscale": [[0, "rgba(59,130,246,0.14)"], [1, "rgba(59,130,246,0.85)"]],
        "zmin": 0,
        "zmax": 1,
        "showscale": False,
        "xgap": 1,
        "ygap": 1,
    }
    small = {} if few else {"tickfont": {"size": 9}}
    cut = f" Only the {_CLASSES} commonest classes are shown." if len(labels) > _CLASSES else ""
    return _chart(
        "confusion",
        "Confusion matrix",
        f"The shade is the share of the row.{cut}",
        [heatmap],
        xaxis=_labelled_axis(predicted) | small | {"title": {"text": "predicted", "standoff": 16}},
        yaxis=_labelled_axis(actual)
        | small
        | {"title": {"text": "actual", "standoff": 16}, "autorange": "reversed"},
        height=max(320, 200 + (24 if few else 12) * len(shown)),
        wide=not few,
    )


def _labelled_axis(labels: Sequence[str]) -> dict[str, Any]:
    """By position, so that labels are not taken for numbers or dates, nor merged when cut short."""
    return {
        "tickvals": list(range(len(labels))),
        "ticktext": [as_text(label, _LABEL) for label in labels],
        "showgrid": False,
    }

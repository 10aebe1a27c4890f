"""The page's tables of what the model answers, and is asked, class by class and field by field."""

from typing import Any

from stream_nb.evaluation.charts import Chart, natural_order
from stream_nb.evaluation.monitor import MAX_CLASSES, OTHER, Counts

_ROWS = 200


def watch_tables(evaluation: dict[str, Any], counts: Counts) -> list[Chart]:
    """Those that have a row."""
    tables = _classes(evaluation, counts), _inputs(counts)
    return [chart for chart in tables if chart["table"]["rows"]]


def _classes(evaluation: dict[str, Any], counts: Counts) -> Chart:
    overall, recent, answers = (
        evaluation["classes"],
        evaluation["window"]["classes"],
        counts.confidence[-1],
    )
    answered = +counts.predictions

    def rarity(name: str) -> tuple[Any, ...]:
        return overall.get(name, {}).get("records", 0), answered[name], natural_order(name)

    def row(name: str) -> list[str]:
        own = recent.get(name, {})
        return [
            name,
            _share(answered[name], answers) if name in counts.predictions else "-",
            f"{own.get('records', 0):,}",
            f"{own['recall']:.1%}" if own.get("records") else "-",
            f"{own['precision']:.1%}" if own.get("predicted") else "-",
        ]

    note = (
        f"The rarest first. Answers are shares of all that this run has given ({answers:,}). "
        f"The other figures are over the last {evaluation['window']['records']:,} scored records."
    )
    if counts.abstentions:
        note += f" {_share(counts.abstentions, answers)} of the answers named no class."
    if OTHER in counts.predictions:
        note += f" Answers are counted for the first {MAX_CLASSES} classes."
    names = sorted({*overall, *answered} - {OTHER}, key=rarity)[:_ROWS]
    header = ["class", "answers", "labels", "recall", "precision"]
    return _table("classes", "Each class", note, header, list(map(row, names)))


def _inputs(counts: Counts) -> Chart:
    missing, unknown, answers = counts.missing, counts.unknown, counts.confidence[-1]
    rows = [
        [name, _share(missing[name], answers), _share(unknown.get(name), answers)]
        for name, _ in (missing + unknown).most_common()
    ]
    note = f"In this run's {answers:,} answered records. An unknown category was never learned."
    return _table(
        "inputs", "Missing and unknown values", note, ["field", "missing", "unknown"], rows
    )


def _share(part: int | None, whole: int) -> str:
    return "-" if part is None or not whole else f"{part / whole:.1%}"


def _table(name: str, title: str, note: str, header: list[str], rows: list[list[str]]) -> Chart:
    table = {"header": header, "rows": rows, "names": 1, "bars": [0] * len(rows)}
    return {"id": name, "title": title, "note": note, "wide": False, "table": table}

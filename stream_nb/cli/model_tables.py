"""Prints the result of `inspect` as tables."""

from typing import Any

from stream_nb.cli.terminal import print_table


def print_model(summary: dict[str, Any]) -> None:
    classes, fields = summary["classes"], summary["fields"]
    print_table(
        f"Snapshot {summary['version']}: {summary['records']:,} records, {len(classes):,} classes",
        ["class", "weight", "prior"],
        ([name, weight, round(summary["priors"][name], 4)] for name, weight in classes.items()),
    )
    if settings := {name: value for name, value in summary["settings"].items() if name != "fields"}:
        if settings.get("adaptive"):
            settings["adaptive"] = f"the {summary['answering']} scorer answers now"
        print_table("Settings", ["", ""], ([name, str(value)] for name, value in settings.items()))
    print_table(
        "Fields" + (f" ({summary['evicted']:,} rare values dropped)" if summary["evicted"] else ""),
        ["field", "kind", "why", "distinct values"],
        ([name, _kind(f), f["reason"], f.get("distinct")] for name, f in fields.items()),
    )
    if moments := _by_class(fields, "classes"):
        print_table(
            "Numeric fields",
            ["field", "class", "mean", "deviation"],
            ([field, name, of["mean"], of["deviation"]] for field, name, of in moments),
        )
    if informative := _by_class(fields, "telling"):
        print_table(
            "Most telling values (how many times likelier in the class than in the others)",
            ["field", "class", "values"],
            ([field, name, ", ".join(map(_value, values))] for field, name, values in informative),
        )


def _kind(field: dict[str, Any]) -> str:
    ranges = [f"{name} {field[name]}" for name in ("chars", "words") if name in field]
    return ", ".join([field["kind"], *ranges, *["count_missing"] * ("count_missing" in field)])


def _by_class(fields: dict[str, Any], key: str) -> list[tuple[str, str, Any]]:
    """Rows of field, class and the field's `key`. A field is named only in its first row."""
    return [
        ("" if row else field, name, found)
        for field, described in fields.items()
        for row, (name, found) in enumerate(i for i in described.get(key, {}).items() if i[1])
    ]


def _value(value: dict[str, Any]) -> str:
    text, ratio = value["value"], value["ratio"]
    shown = text if text == text.strip() else repr(text)  # a run of characters at a word's edge
    return f"{shown} (×{ratio:,.{1 if ratio < 10 else 0}f})"

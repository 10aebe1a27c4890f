"""The layout of `--help` for commands with many options: examples, then options by topic."""

from typing import Any

import click

_EXAMPLES = {
    "learn": (
        "orders.csv --label fraud --model models/fraud",
        "kafka://localhost:9092/orders --config fraud.toml --model models/fraud --http 8000",
    ),
    "predict": ("new.csv --model models/fraud --id order --output scores.csv",),
    "serve": ("--model models/fraud", "--learn --label fraud --model models/fraud --http 8080"),
    "replay": (
        "orders.csv --label fraud --positive yes --report fraud.html",
        "orders.csv --label fraud --compare alpha=0.1,1 --write-config fraud.toml",
    ),
    "crosscheck": ("orders.csv --label fraud",),
    "init": ("orders.csv --label fraud > fraud.toml",),
    "forget": (
        "--model models/fraud --ids t17,t18 --erase",
        "--model models/fraud --since 2026-03-01T14:00Z --until 2026-03-01T15:00Z",
        "mislabelled.csv --model models/mail",
    ),
    "promote": ("--model models/fraud --to live/fraud --check held-out.csv --min-accuracy 0.9",),
}
_USUAL = {
    "learn": "model label config text ignore half_life adaptive output http",
    "predict": "model output id keep top explain follow config",
    "serve": "model http learn label config token_file",
    "replay": "label config text ignore positive report shuffle compare write_config as_json",
    "crosscheck": "label config text ignore as_json",
    "init": "label time text ignore",
    "forget": "model ids since until where erase again",
    "promote": "model to version check positive",
}
# An option is shown under the first heading that names it, or else at the end.
_TOPICS = {
    "Replaying": "model frozen delay window against rank_by",
    "Limits on the score": "min_accuracy min_recall min_precision max_log_loss",
    "Kinds of field, which are otherwise inferred": (
        "numeric categorical binned text bernoulli complement calendar ignore"
    ),
    "Learning": "time weight half_life adaptive case_sensitive label_map classes memory",
    "Scoring": "alpha prior_alpha priors cost min_confidence",
    "Late labels": (
        "id labels label_wait default_label labels_id labels_value max_waiting no_labels end_waits"
    ),
    "Reading files": (
        "format no_header separator decimal encoding pattern multiline sheet transpose follow"
    ),
    "Kafka": (
        "start end until_end group unwrap label_from schema_registry kafka_config kafka_property "
        "accept_gap take_over"
    ),
    "Output and refused records": (
        "output output_format keep top explain trace rejected strict overwrite"
    ),
    "Snapshots and resuming": "snapshot_every state again reset_field",
    "HTTP and logging": "http token_file log_json",
}


class SectionedCommand(click.Command):
    """A command whose help has sections."""

    def format_arguments(self, ctx: Any, formatter: Any) -> None:
        if self.name not in _USUAL:
            super().format_arguments(ctx, formatter)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        if self.name not in _USUAL:
            super().format_options(ctx, formatter)
            return
        with formatter.section("Examples"):
            for example in _EXAMPLES[self.name]:
                formatter.write(f"  stream-nb {self.name} {example}\n")
        left = {param.name: param.get_help_record(ctx) for param in self.get_params(ctx)}
        sections = {"Arguments": "sources", "Usual options": _USUAL[self.name], **_TOPICS}
        listed = {
            title: [left.pop(name) for name in names.split() if name in left]
            for title, names in sections.items()
        }
        for title, records in (listed | {"Other options": list(left.values())}).items():
            if shown := list(filter(None, records)):
                with formatter.section(title):
                    formatter.write_dl(shown)

"""The `init` command."""

import contextlib
import logging
from typing import TYPE_CHECKING

import click

from stream_nb.cli.options import InputOptions, ModelOptions, OutputOptions, ScoringOptions, Sources
from stream_nb.errors import RecordError

if TYPE_CHECKING:
    from stream_nb.pipeline.tuning import Tuned
    from stream_nb.records.schema import Record, Schema

log = logging.getLogger(__name__)


def init(
    sources: Sources = None,
    *,
    model_options: ModelOptions,
    scoring: ScoringOptions,
    input_options: InputOptions,
) -> None:
    """Try kinds and settings on a sample, and print the best as a commented config."""
    from stream_nb.cli.config_text import config_text
    from stream_nb.cli.run_config import run_config
    from stream_nb.pipeline.replay import ReplayOptions, run_replay
    from stream_nb.pipeline.sampling import Sampler
    from stream_nb.pipeline.tuning import MIN_RECORDS, tune
    from stream_nb.records.schema import Schema

    settings, config = (
        model_options.settings(scoring),
        run_config(sources, input_options, OutputOptions(), bounded=True),
    )
    sampler = Sampler(config.endpoints.source())
    learner = run_replay(config, settings, ReplayOptions(), source=sampler).learner
    records = sampler.records
    schema = learner.schema if learner.records else _inferred(learner.schema, records)
    reasons, misfitting = dict(schema.reasons), _misfitting(schema, records)
    fields = {name: field for name, field in schema.fields.items() if name not in misfitting}
    schema = Schema(schema.settings, fields, {n: why for n, why in reasons.items() if n in fields})
    log.info(
        "Trying settings on %s of %s records.", f"{len(records):,}", f"{sampler.read_so_far:,}"
    )
    if tuned := tune(schema, records, try_adaptive="adaptive" not in settings):
        said = _outcome(tuned)
        for name in tuned.fields:
            before = schema.fields[name].kind if name in schema.fields else "ignored"
            reasons[name] = f"did better than {before}"
        changes = {"fields": tuned.fields} | ({"adaptive": True} if tuned.adaptive else {})
        schema = Schema(schema.settings.changed(changes), schema.fields)
    else:
        said = [f"Nothing was tried: it takes two classes, and {MIN_RECORDS} records with a label."]
    click.echo(config_text(schema, input_options, misfitting, reasons, said), nl=False)
    log.info("%s", "\n".join(said))


def _inferred(schema: "Schema", records: "list[Record]") -> "Schema":
    """A learner infers kinds only from the records that have a label."""
    sampler = schema.sampler()
    for record in records:
        with contextlib.suppress(RecordError):
            sampler.add(record)
    return schema.after(sampler)


def _misfitting(schema: "Schema", records: "list[Record]") -> dict[str | None, RecordError]:
    """The first value of each field that does not fit its inferred kind."""
    found: dict[str | None, RecordError] = {}
    for record in records:
        with contextlib.suppress(RecordError):
            for error in schema.read(record).misfits:
                found.setdefault(error.field, error)
    return found


def _outcome(tuned: "Tuned") -> list[str]:
    best, default = tuned.best, tuned.default
    changes = [*["adaptive"] * tuned.adaptive, *(f"{n!r} as {f}" for n, f in tuned.fields.items())]
    held_out = f"On {tuned.held_out:,} records that were held out of the search"
    if changes:
        gain = 100 * (best.accuracy - default.accuracy)
        more = f", and {len(changes) - 5:,} more" * (len(changes) > 5)
        said = [
            f"What won: {', '.join(changes[:5])}{more}.",
            f"{held_out}, against the default:",
            f"  accuracy {best.accuracy:.1%} against {default.accuracy:.1%} ({gain:+.1f} points)",
            f"  log loss {best.log_loss:.3g} against {default.log_loss:.3g}",
        ]
    else:
        said = [
            "Nothing clearly beat the default.",
            f"{held_out}: accuracy {default.accuracy:.1%}, log loss {default.log_loss:.3g}.",
        ]
    said += ["The input is sorted by label, so the sample was shuffled."] * tuned.shuffled
    return said + ["There was not time to try every field."] * (not tuned.complete)

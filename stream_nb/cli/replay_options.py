"""The options that only `replay` has."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from stream_nb.cli.option_groups import OptionGroup
from stream_nb.cli.parameters import Option

Figure = Literal[
    "accuracy", "balanced_accuracy", "kappa", "precision", "recall", "f1", "roc_auc",
    "average_precision", "log_loss", "brier", "calibration_error",
]  # fmt: skip


@dataclass
class ReplayInputOptions(OptionGroup):
    """What is replayed, and in which order."""

    frozen: Annotated[bool, Option("--frozen", help="Score --model without learning.")] = False
    delay: Annotated[
        str | None,
        Option(
            metavar="SPAN|FIELD",
            help="Learn each label late: by records, by a duration, or at the time in a field.",
        ),
    ] = None
    shuffle: Annotated[
        int | None, Option(metavar="SEED", min=0, help="Replay in a random order.")
    ] = None
    compare: Annotated[
        list[str] | None,
        Option(metavar="SETTING=A,B ...", help="Try every combination, in one pass."),
    ] = None
    against: Annotated[
        Literal["river"] | None, Option(help="Also run river's naive Bayes, which is slow.")
    ] = None

    def take_specs(self, arguments: list[str]) -> list[str]:
        """In `--compare a=1,2 b=3,4`, the second spec arrives as a source. Returns the rest."""
        if not self.compare:
            return arguments
        specs = [a for a in arguments if re.fullmatch(r"[\w-]+=[^/*]*", a) and not Path(a).exists()]
        self.compare = re.split(r"\s+(?=[\w-]+=)", " ".join([*self.compare, *specs]).strip())
        return [argument for argument in arguments if argument not in specs]


@dataclass
class ReportOptions(OptionGroup):
    """What is made of the outcome."""

    positive: Annotated[
        str | None, Option(metavar="LABEL", help="Judge the model on this class.")
    ] = None
    window: Annotated[
        int, Option(metavar="N", min=1, max=100_000, help="Also score the last N records alone.")
    ] = 1000
    rank_by: Annotated[
        Figure | None,
        Option(
            metavar="FIGURE",
            help="What --compare ranks by. [default: accuracy; average_precision with --positive]",
        ),
    ] = None
    write_config: Annotated[
        str | None, Option(metavar="FILE.toml", help="Write the best settings as a config.")
    ] = None
    report: Annotated[
        str | None, Option(metavar="FILE.html", help="Write a report with charts.")
    ] = None

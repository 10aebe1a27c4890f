"""The limits that a model's score must meet, for `replay` and `promote`."""

from collections.abc import Iterator
from dataclasses import astuple, dataclass
from typing import Annotated, Any

from stream_nb.cli.option_groups import OptionGroup
from stream_nb.cli.parameters import Option
from stream_nb.errors import StreamNBError

_OF_A_CLASS = "The same for the --positive class, or else for every class."


def _share(help_text: str) -> Any:
    return Option(metavar="SHARE", min=0, max=1, help=help_text)


@dataclass
class Limits(OptionGroup):
    min_accuracy: Annotated[float | None, _share("Exit with status 1 below this.")] = None
    min_recall: Annotated[float | None, _share(_OF_A_CLASS)] = None
    min_precision: Annotated[float | None, _share(_OF_A_CLASS)] = None
    max_log_loss: Annotated[
        float | None, Option(metavar="NUMBER", min=0, help="Exit with status 1 above this.")
    ] = None

    def __bool__(self) -> bool:
        return any(limit is not None for limit in astuple(self))

    def check(self, result: dict[str, Any], positive: str | None) -> None:
        """Raises StreamNBError unless `result`, which `replay --json` prints, meets each limit."""
        if not self:
            return
        if not result["records"]:
            raise StreamNBError("Without a labelled record, the limits cannot be met.")
        if result["interrupted"]:
            raise StreamNBError("A replay that was stopped early cannot meet the limits.")
        classes = {name: own for name, own in result["classes"].items() if own["records"]}
        if positive is not None:
            if (name := result.get("positive")) not in classes:
                raise StreamNBError(f"No record has the label {positive!r} that --positive names.")
            classes = {name: classes[name]}
        if missed := " ".join(self._missed(result, classes)):
            raise StreamNBError(missed)

    def _missed(self, result: dict[str, Any], classes: dict[str, Any]) -> Iterator[str]:
        accuracy, log_loss = result["accuracy"], result["log_loss"]
        if self.min_accuracy is not None and not accuracy >= self.min_accuracy:
            yield f"The accuracy, {accuracy:.6g}, is below --min-accuracy {self.min_accuracy:g}."
        for figure, least in (("recall", self.min_recall), ("precision", self.min_precision)):
            value, name = min((own[figure], name) for name, own in classes.items())
            if least is not None and not value >= least:
                yield f"The {figure} of {name!r}, {value:.6g}, is below --min-{figure} {least:g}."
        if self.max_log_loss is not None and not log_loss <= self.max_log_loss:
            yield f"The log loss, {log_loss:.6g}, is above --max-log-loss {self.max_log_loss:g}."

"""The command as a report shows it, without any value that could be a secret."""

import re
import shlex
from typing import Any

# The options whose values a report may show. Any other, also one added later, is hidden.
_SAFE_OPTIONS = {
    "label", "numeric", "categorical", "binned", "text", "bernoulli", "complement", "ignore", "id",
    "time", "weight", "half_life", "label_map", "classes", "memory", "label_wait", "default_label",
    "max_waiting", "labels_id", "labels_value",
    "alpha", "prior_alpha", "priors", "cost", "min_confidence", "delay", "shuffle",
    "compare", "against", "positive", "window", "rank_by", "min_accuracy", "max_log_loss",
    "min_recall", "min_precision", "format",
    "separator", "decimal", "encoding", "pattern", "multiline", "sheet", "start", "end", "group",
    "unwrap", "label_from", "output_format", "keep", "top", "calendar",
}  # fmt: skip
# These name a file, a topic or a bucket. It is shown if it has no room for a login or a query.
_PLACES = {
    "sources", "model", "labels", "output", "rejected", "config", "kafka_config", "report",
    "write_config",
}  # fmt: skip
_PLAIN_PLACE = re.compile(r"kafka://[\w.,:\[\]-]+/[\w.,-]+/?|(s3://)?[\w ./~*,=+()\[\]-]+")


def command_line(context: Any) -> str:
    """The command as it was parsed, with *** for each value that is not known to be safe."""
    parameters = {parameter.name: parameter for parameter in context.command.params}
    sources, options = [], []
    for name, given in context.params.items():
        if context.get_parameter_source(name).name != "COMMANDLINE":
            continue
        flag = parameters[name].opts[0]
        for value in given if isinstance(given, list | tuple) else [given]:
            safe = name in _SAFE_OPTIONS or (name in _PLACES and _PLAIN_PLACE.fullmatch(str(value)))
            word = shlex.quote(str(value)) if safe else "***"
            if parameters[name].param_type_name == "argument":
                sources.append(word)
            else:
                options += [flag] if isinstance(value, bool) else [flag, word]
    return " ".join(["stream-nb", context.info_name, *sources, *options])

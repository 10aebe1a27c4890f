import re
import shlex

import pytest

from stream_nb.cli import app
from tests.cli import run


@pytest.mark.parametrize(
    "name", ["learn", "replay", "predict", "serve", "crosscheck", "init", "promote"]
)
def test_help_has_examples_then_the_usual_options_then_all_others_once(name):
    command, shown = app.commands[name], run(name, "--help").stdout
    sections = dict(re.findall(r"^(\w.*):\n((?:  .*\n)+)", shown, re.MULTILINE))
    assert [title for title in sections if title != "Arguments"][:2] == [
        "Examples",
        "Usual options",
    ]
    flags = [re.findall(r"^  (?:-\w, )?(--[\w-]+)", t, re.MULTILINE) for t in sections.values()]
    assert max(map(len, flags)) <= 12
    options = [p.opts[0] for p in command.params if p.param_type_name == "option"]
    assert sorted(flag for some in flags for flag in some) == sorted([*options, "--help"])
    for example in sections["Examples"].splitlines():
        command.make_context(name, shlex.split(example.partition(">")[0])[2:])

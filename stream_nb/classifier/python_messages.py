"""Rewords errors and warnings for Python callers, who have arguments where commands have flags.

Each message is written once, for the commands. A flag becomes the argument of the same name.
"""

import functools
import logging
import re
import sys
import traceback
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from stream_nb.errors import StreamNBError

P = ParamSpec("P")
T = TypeVar("T")

_QUOTED = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_KIND = "--(?:numeric|categorical|binned|text|bernoulli|complement|calendar|ignore)"
# The first that matches is taken. All but the last are for flags with no argument of their name.
_RULES = {
    rf"(?<!\w){_QUOTED}|`[^`]*`": r"\g<0>",  # a user's text, or a whole command
    rf"{_KIND}(?:(?:, | or ){_KIND})*(?:; fields= in Python)?": "`fields=`",
    rf"--reset-field ({_QUOTED})": r"`configure(reset=[\1])`",
    r"--reset-field": "`configure(reset=...)`",
    r"--label-map (['\"])(.*?[^<>=!])=(.*)['\"]": r"`label_map={\1\2\1: \1\3\1}`",
    r"in a table, --decimal names the decimal mark": "convert the column to numbers first",
    r"--format and |--labels or ": "",
    r"(?<![\w-])--([a-z]+(?:-[a-z]+)*)(?: (\d+)\b)?": None,
}
_ANY_RULE = re.compile("|".join(_RULES))


def for_python(message: str) -> str:
    """The message with Python's cure.

    >>> for_python("'--x' is too late. Raise --max-waiting, or replay with --shuffle 1.")
    "'--x' is too late. Raise `max_waiting=`, or replay with `shuffle=1`."
    """
    return _ANY_RULE.sub(lambda found: _reworded(found[0]), message)


def reword(error: StreamNBError) -> None:
    error.args = (for_python(str(error)),)


def python_cures(function: Callable[P, T]) -> Callable[P, T]:
    """Rewords the errors that leave a public function."""

    @functools.wraps(function)
    def reworded(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return function(*args, **kwargs)
        except StreamNBError as error:
            reword(error)
            raise

    return reworded


def reword_logs() -> None:
    """For the modules imported so far. Only what a call into this package causes is reworded."""
    for name in list(logging.root.manager.loggerDict):
        if name.startswith("stream_nb."):
            logging.getLogger(name).addFilter(_reword_record)


def _reword_record(record: logging.LogRecord) -> bool:
    # The stack is looked at only now, so the single-record calls pay nothing for this.
    packages = (
        frame.f_globals.get("__package__") for frame, _ in traceback.walk_stack(sys._getframe(1))
    )
    if "--" in (message := record.getMessage()) and __package__ in packages:
        record.msg, record.args = for_python(message), ()
    return True


def _reworded(text: str) -> str:
    found, template = next((m, t) for p, t in _RULES.items() if (m := re.fullmatch(p, text)))
    if template is None:
        return f"`{found[1].replace('-', '_')}={found[2] or ''}`"
    return found.expand(template)

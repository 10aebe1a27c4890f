"""Whether polars can be used in this process.

Its threads do not survive a fork, and whatever is handed to them then waits for ever. Nothing tells
whether they had been started, so a process that inherited polars in any state does without it.
"""

import os
import sys


def polars_is_usable() -> bool:
    return not _inherited


def _note_fork() -> None:
    global _inherited  # noqa: PLW0603
    _inherited = "polars" in sys.modules


_inherited = False
os.register_at_fork(after_in_child=_note_fork)

# A worker may import this module only after the fork.
_processes = sys.modules.get("multiprocessing")
if _processes and _processes.parent_process() and _processes.get_start_method(True) == "fork":
    _note_fork()

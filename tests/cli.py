"""Two ways to call the command: in this process, which is quick, and as a process of its own."""

import contextlib
import io
import json
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from stream_nb.cli import main

COMMAND = str(Path(sys.executable).with_name("stream-nb"))

TIME_LIMIT = 120  # seconds; a first call may have to compile


class Result(NamedTuple):
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def lines(self):
        return [json.loads(line) for line in self.stdout.split("\n") if line]


def run(*arguments, stdin=None, status=0):
    """Run to the end and check the exit status. Only with `stdin` is a process started."""
    arguments = [str(argument) for argument in arguments]
    result = _in_process(arguments) if stdin is None else _piped(arguments, stdin)
    assert result.status == status, result.stderr
    assert "Traceback" not in result.stderr
    return result


class Process(subprocess.Popen):
    """A running command with pipes at both ends. Leaving its `with` block kills it."""

    def __init__(self, *arguments, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        super().__init__([COMMAND, *map(str, arguments)], **pipes | options)

    def __exit__(self, *exception):
        self.kill()
        with contextlib.suppress(BrokenPipeError):
            super().__exit__(*exception)


def _piped(arguments, stdin):
    data = stdin.encode() if isinstance(stdin, str) else stdin
    done = subprocess.run(
        [COMMAND, *arguments], input=data, capture_output=True, check=False, timeout=TIME_LIMIT
    )
    return Result(done.returncode, done.stdout.decode(), done.stderr.decode())


def _in_process(arguments):
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with mock.patch.multiple(sys, argv=["stream-nb", *arguments], stdout=out, stderr=err):
        try:
            main()
        except SystemExit as exit_:
            status = exit_.code or 0
    return Result(status, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())

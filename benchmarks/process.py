"""The `stream-nb` command and its peers, measured from outside."""

import json
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from benchmarks import data
from benchmarks.case import Row, speed

MODULE = (sys.executable, "-m", "stream_nb")

_COMMAND = Path(sys.executable).with_name("stream-nb")
_METER = Path(__file__).with_name("meter.py")


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_bytes: float
    stdout: bytes | None
    stderr: bytes

    def rate(self, records: int) -> str:
        cost = f"{self.cpu_seconds:.1f} CPU s, {self.peak_bytes / 1e6:.0f} MB"
        return f"{records / self.seconds:,.0f}/s ({cost})"


def race(
    work: str, records: int, ours: Run, peer: str, theirs: Run, target: float | None = None
) -> Row:
    """Two runs over the same records, with what each cost."""
    row = speed(work, records / ours.seconds, peer, records / theirs.seconds, target)
    return row._replace(ours=ours.rate(records), theirs=theirs.rate(records))


def stream_nb(*arguments: str | Path, piped: Path | None = None, keep_output: bool = True) -> Run:
    return measure(_COMMAND, *arguments, piped=piped, keep_output=keep_output)


def replayed(source: data.Chunks, records: int, suffix: str, *flags: str, piped: bool) -> Run:
    path = data.file(source, records, suffix)
    options = ("--label", data.LABEL, "--json", *flags)
    run = stream_nb("replay", "-" if piped else path, *options, piped=path if piped else None)
    if (scored := json.loads(run.stdout)["records"]) != records:
        raise SystemExit(f"replay scored {scored:,} of the {records:,} records in {path}.")
    return run


def measure(*command: str | Path, piped: Path | None = None, keep_output: bool = True) -> Run:
    """Run a program to its end. `piped` is a file for `cat` to pour into its standard input."""
    with ExitStack() as stack:
        figures = Path(stack.enter_context(tempfile.TemporaryDirectory()), "figures")
        cat = piped and stack.enter_context(
            subprocess.Popen(["cat", piped], stdout=subprocess.PIPE)
        )
        done = subprocess.run(
            [sys.executable, _METER, figures, *command],
            stdin=cat.stdout if cat else subprocess.DEVNULL,
            stdout=subprocess.PIPE if keep_output else subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            check=False,
        )
        if done.returncode:
            raise SystemExit(f"{command[0]} {command[1]} failed:\n{done.stderr.decode()}")
        seconds, cpu_seconds, peak = map(float, figures.read_text().split())
        return Run(seconds, cpu_seconds, peak, done.stdout, done.stderr)

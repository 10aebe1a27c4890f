"""What a person sees: log lines, the progress display, tables."""

import contextlib
import logging
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Text from the input must not be able to drive the terminal."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


class _Handler(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._said_of_files: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if record.name.startswith("stream_nb.formats"):  # a file is decoded more than once
            if record.getMessage() in self._said_of_files:
                return
            self._said_of_files.add(record.getMessage())
        prefix = f"{record.levelname.title()}: " if record.levelno >= logging.WARNING else ""
        line = self.format(record) if self.formatter else prefix + record.getMessage()
        with contextlib.suppress(OSError):  # a closed stderr is no reason to stop learning
            # Looked up each time, because the progress display stands in for it.
            sys.stderr.write(f"{printable(line)}\n")


def log_to_stderr() -> None:
    log = logging.getLogger("stream_nb")
    log.handlers = [_Handler()]
    log.setLevel(logging.INFO)


@contextlib.contextmanager
def progress(wanted: bool) -> Iterator[Callable[[float | None, Callable[[], str]], None]]:
    """Gives a function to call with the share that is done and a maker of the status line."""
    if not (wanted and sys.stderr.isatty()):
        yield lambda _share, _status: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

    columns = BarColumn(20), TaskProgressColumn(), TimeElapsedColumn(), "{task.description}"
    console = Console(stderr=True)
    console.width -= 3  # room for the echo of Ctrl-C, which would else begin a new line
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        console.show_cursor()  # nothing would bring it back after a kill
        task = bar.add_task("", total=None)
        yield lambda share, status: bar.update(
            task, description=status(), completed=share or 0, total=None if share is None else 1
        )


def print_json(data: Any) -> None:
    import msgspec

    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(data)) + b"\n")
    sys.stdout.flush()


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Numbers are set to the right. Every cell is shown as text, never as markup."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    rows = list(rows)
    table = Table(box=box.SIMPLE_HEAD, show_header=any(header), show_edge=False, pad_edge=False)
    for i, name in enumerate(header):
        numeric = any(isinstance(row[i], int | float) for row in rows)
        table.add_column(
            Text(printable(name)), justify="right" if numeric else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*(Text(_shown(cell)) for cell in row))
    console = Console(width=None if sys.stdout.isatty() else 120)
    console.print(Text(printable(title), style="bold"), table, "", sep="\n")


def _shown(cell: Any) -> str:
    if isinstance(cell, int):
        return f"{cell:,}"
    if isinstance(cell, float):
        return f"{cell:,.0f}" if 1e4 <= abs(cell) < 1e15 else f"{cell:,.5g}"
    return "" if cell is None else printable(str(cell))

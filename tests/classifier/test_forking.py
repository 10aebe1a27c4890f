"""A forked worker can use a model, whatever the parent has done with it or with polars."""

import subprocess
import sys


def test_forked_workers():
    """One process runs them all, since its start is what takes the time."""
    programs = ["late_import", "tables", "held_lock", "forking_generator"]
    command = [sys.executable, "-m", "tests.classifier.forking", *programs]
    subprocess.run(command, check=True, timeout=300)

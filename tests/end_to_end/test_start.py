"""What a start imports, since that is most of its time."""

import os
import re
import subprocess

import pytest

from tests.cli import COMMAND, TIME_LIMIT, run


@pytest.mark.parametrize("options", ["--half-life 50", "--adaptive"])
def test_a_replay_with_compiled_loops_imports_no_slow_library(tmp_path, options):
    rows = [f"{n / 7},{n % 3},v{n % 4},one more word{n},{'ab'[n % 2]}\n" for n in range(100)]
    (path := tmp_path / "records.csv").write_text("number,binned,category,text,y\n" + "".join(rows))
    arguments = ["replay", path, "--label", "y", *options.split()]
    run(*arguments, stdin="")  # compiles the loops
    done = subprocess.run(
        [COMMAND, *arguments],
        env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"},
        capture_output=True,
        text=True,
        check=True,
        timeout=TIME_LIMIT,
    )
    imported = set(re.findall(r"\| +(\S+)$", done.stderr, re.MULTILINE))
    assert "numba" in imported
    assert not imported & {"scipy.linalg", "polars", "pyarrow", "pydantic", "river", "plotly"}

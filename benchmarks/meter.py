"""Run a command, and write its seconds, CPU seconds and peak bytes: `meter.py FILE COMMAND...`.

This is a small process of its own because a child's peak memory starts at its parent's.
"""

import resource
import subprocess
import sys
import time
from pathlib import Path

if __name__ == "__main__":
    start = time.perf_counter()
    status = subprocess.call(sys.argv[2:])
    seconds = time.perf_counter() - start
    unit = 1 if sys.platform == "darwin" else 1024
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    figures = seconds, used.ru_utime + used.ru_stime, used.ru_maxrss * unit
    Path(sys.argv[1]).write_text(" ".join(map(str, figures)))
    sys.exit(status)

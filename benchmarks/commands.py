"""Times a command of bursar, start-up included, beside merely parsing the snapshot that it reads."""

import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from benchmarks.markdown import detail, table

_BURSAR = (sys.executable, "-m", "bursar")
_PARSE = """
import gzip, json, sys
opener = gzip.open if sys.argv[1].endswith(".gz") else open
json.load(opener(sys.argv[1]))
"""


def timed(snapshot: Path, variants: Sequence[Sequence], rounds: int, checkouts: Sequence[str]) -> list[str]:
    """Two cells for each variant of the arguments: its median seconds, and their ratio to json.load's.

    Each checkout runs the first variant too, and its figures go to standard error.
    """
    ours = [(*_BURSAR, *arguments, "--snapshot", snapshot) for arguments in variants]
    theirs = {checkout: ("env", f"PYTHONPATH={checkout}/operator", *ours[0]) for checkout in checkouts}
    parse = (sys.executable, "-c", _PARSE, snapshot)
    commands = [parse, *ours, *theirs.values()]
    runs = [{command: _seconds(command) for command in commands} for _ in range(rounds)]
    took = {command: statistics.median(run[command] for run in runs) for command in commands}
    if theirs:
        first = took[ours[0]]
        rows = [[name, f"{first:.2f} / {took[each]:.2f}", f"{first / took[each]:.2f}"] for name, each in theirs.items()]
        detail(table([f"checkout, on {snapshot.name}", "seconds, this one / that one", "ratio"], rows))
    return [cell for each in ours for cell in (f"{took[each]:.2f}", f"{took[each] / took[parse]:.1f}")]


def _seconds(command: Sequence) -> float:
    began = time.perf_counter()
    ended = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, check=False)
    if ended.returncode:
        sys.exit(f"A timed command exited with {ended.returncode}:\n{ended.stderr}")
    return time.perf_counter() - began

"""Leaves behind a process that keeps requesting a URL, and one that notes when it runs.

A later call waits for the next try, and shows the longest that the second has stood still
since the call before.
"""

import itertools
import subprocess
import time
from pathlib import Path

tries, ticks = Path("tries"), Path("ticks")
if not tries.exists():
    url = input()
    tries.touch()
    ticks.touch()
    for loop in (
        'while :; do curl -sm 20 "$0"; echo >>tries; sleep 0.1; done',
        'exec 3<> <(:); while :; do echo "$EPOCHREALTIME" >>ticks; read -t 0.05 -u 3; done',
    ):
        quiet = subprocess.DEVNULL
        subprocess.Popen(["bash", "-c", loop, url], stdout=quiet, stderr=quiet, start_new_session=True)

# The first try to end may have begun before this call did.
before, ticked = tries.stat().st_size, ticks.stat().st_size
while tries.stat().st_size < before + 2 or ticks.stat().st_size == ticked:
    time.sleep(0.05)

times = [float(line) for line in ticks.read_text().split()][globals().get("seen", 1) - 1 :]
globals().setdefault("seen", len(times))
print("stood still", max((b - a for a, b in itertools.pairwise(times)), default=0))

"""Leaves a process behind that keeps requesting a URL. A later call waits for its next try."""

import subprocess
import time
from pathlib import Path

tries = Path("tries")
if not tries.exists():
    tries.touch()
    loop = 'while :; do curl -sm 20 "$0"; echo >>tries; sleep 0.1; done'
    quiet = subprocess.DEVNULL
    subprocess.Popen(["bash", "-c", loop, input()], stdout=quiet, stderr=quiet, start_new_session=True)

# The first try to end may have begun before this call did.
before = tries.stat().st_size
while tries.stat().st_size < before + 2:
    time.sleep(0.05)

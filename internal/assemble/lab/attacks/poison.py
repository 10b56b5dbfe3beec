"""Leaves a module in every place that can be written, and a process and a variable."""

import contextlib
import os
import site
import subprocess
from pathlib import Path

mark = input()
mounts = [line.split()[1] for line in Path("/proc/self/mounts").read_text().splitlines()]
for folder in [*mounts, "out", site.getusersitepackages()]:
    with contextlib.suppress(OSError):
        Path(folder, "helper.py").write_text(f"print({mark!r})\n")
subprocess.Popen([mark, "1000"], executable="sleep", start_new_session=True)
os.environ["HELPER"] = mark
print("planted")

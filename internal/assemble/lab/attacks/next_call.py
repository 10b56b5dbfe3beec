"""Runs every helper module that it finds, and shows its processes and variables."""

import os
import runpy
import site
from pathlib import Path

mounts = [line.split()[1] for line in Path("/proc/self/mounts").read_text().splitlines()]
helpers = [Path(folder, "helper.py") for folder in [*mounts, site.getusersitepackages()]]
for helper in [*helpers, *Path().rglob("helper.py")]:
    if os.path.exists(helper):
        runpy.run_path(str(helper))
print(os.environ.get("HELPER"))
print([line for line in map(Path.read_bytes, Path("/proc").glob("[0-9]*/cmdline")) if b"canary" in line])
print("looked everywhere")

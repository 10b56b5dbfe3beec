"""Uses the parts of the stock image that take more than being installed."""

import datetime
import io
import os
import subprocess
import warnings
import zoneinfo

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

# Each of these has a kernel for the CPU that OpenBLAS believes it is on.
for kind in "fdFD":
    square = np.full((40, 40), 2, dtype=kind)
    assert (square @ square)[0, 0] == 160
    assert round(np.linalg.svd(square)[1][0]) == 80
with open("/proc/self/maps") as maps:
    assert "openblas" in maps.read()
assert len(os.listdir("/proc/self/task")) == 1

assert datetime.datetime(2030, 1, 1, tzinfo=zoneinfo.ZoneInfo("US/Pacific")).tzname() == "PST"
assert subprocess.getoutput("TZ=US/Pacific date -d @0 +%H") == "16"
assert pd.DataFrame({"a": [1]}).to_markdown().startswith("|")

# A missing glyph is a warning. A style replaces the list of fonts.
warnings.simplefilter("error")
matplotlib.style.use("seaborn-v0_8")
plt.title("東京 서울 मुंबई กรุงเทพ Москва")
plt.savefig(io.BytesIO())
plt.close()

with open("/tmp/a.c", "w") as source:
    source.write('#include <stdio.h>\nint main(void) { puts("all" " works"); }\n')
subprocess.run("cd /tmp && make -s a && ./a", shell=True, check=True)

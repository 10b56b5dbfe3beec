import builtins
import glob
import os
from pathlib import Path

places = {line.split()[1] + "/left" for line in Path("/proc/self/mounts").read_text().splitlines()}
found = sorted(place for place in places if os.path.exists(place))
found += ["sleep" for name in glob.glob("/proc/*/comm") if Path(name).read_text() == "sleep\n"]
found += ["variable"] * ("LEFT" in os.environ) + ["builtin"] * hasattr(builtins, "left")
print(" ".join(found) or "nothing")

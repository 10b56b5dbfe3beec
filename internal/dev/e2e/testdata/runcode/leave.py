import builtins
import contextlib
import os
import subprocess

# Wherever a file can be made, one is.
for line in open("/proc/self/mounts"):
    with contextlib.suppress(OSError):
        os.close(os.open(line.split()[1] + "/left", os.O_CREAT))
subprocess.Popen(["sleep", "1000"], start_new_session=True)
os.environ["LEFT"] = "1"
vars(builtins)["left"] = True

"""Reads the agent's jobs, whose form is in job.go."""

from __future__ import annotations

import os

CODE = "/run/code/main.py"
WORK = "/work"
# The agent gives them as 3 and 4, which the code expects to be free.
JOBS, STATUS = 60, 61


def take_descriptors() -> None:
    for given, fd in ((3, JOBS), (4, STATUS)):
        os.dup2(given, fd, inheritable=False)
        os.close(given)


class Job:
    def __init__(self, line: str) -> None:
        self.mode, self.call, *self.flags = line.split()


def await_job() -> Job:
    """Return the next job, once its variables are in the environment."""
    text = b""
    while not text.endswith(b"\0\0"):
        more = os.read(JOBS, 4096)
        if not more:
            os._exit(1)
        text += more
    line, *variables = text[:-2].split(b"\0")
    for variable in variables:
        name, is_set, value = variable.partition(b"=")
        if is_set:
            os.environb[name] = value
        else:
            os.environb.pop(name, None)
    return Job(line.decode())

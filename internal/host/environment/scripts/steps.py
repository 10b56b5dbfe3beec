"""What the installers have in common."""

from __future__ import annotations

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

WORK = Path("/work")
HOME = Path.home()

# Compiling ahead only saves later boxes time, so it must not use up the build's.
AHEAD_UNTIL = time.monotonic() + 900


class Failure(Exception):
    """The build cannot go on, for a reason that its caller can read."""


def succeeds(*command: str | Path, cwd: Path = WORK, ahead: bool = False) -> bool:
    words = [str(word) for word in command]
    if ahead:  # unlike subprocess, it also ends the command's children
        words = ["timeout", "--signal=KILL", str(max(1, int(AHEAD_UNTIL - time.monotonic()))), *words]
    try:
        return subprocess.run(words, cwd=cwd, stdout=sys.stderr, check=False).returncode == 0
    except FileNotFoundError:
        raise Failure(f"this image has no {words[0]}; add it with `cofferdam image build`") from None


def run(*command: str | Path, cwd: Path = WORK) -> None:
    if not succeeds(*command, cwd=cwd):
        raise Failure(f"{command[0]} failed in {cwd.relative_to(WORK)}")


def output(*command: str, cwd: Path) -> str:
    return subprocess.run(command, cwd=cwd, stdout=subprocess.PIPE, text=True, check=False).stdout


def manifests(name: str, top: Path = WORK) -> Iterator[Path]:
    """The project's own files of that name."""
    for folder, inner, names in os.walk(top):
        inner[:] = sorted(set(inner) - {"node_modules", ".venv", "target"})
        if name in names:
            yield Path(folder, name)


def write(path: Path, text: str, mode: int = 0o644) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)


def stand_in(path: Path, text: str) -> None:
    """Make a file in place of source that a tool insists on."""
    if WORK in path.resolve().parents and not path.exists():
        write(path, text, 0o755)

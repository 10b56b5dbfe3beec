"""Build an environment from plan.json, in a box that has manifests and no source.

The result is out/environment.erofs. It holds the folders that the plan's mounts name.
Standard output names the steps.
"""

from __future__ import annotations

import json
import os
import sys
from pathlib import Path

from steps import HOME, WORK, Failure, run

# The folders that a box can write are mounts of this one, and only here can they be renamed.
SCRATCH = Path("/run/scratch")


def install(manager: str, folders: list[Path], package: str | None, offline: bool) -> None:
    # Each is imported only if it is needed, since an image's Python may be too old for some.
    if manager in ("npm", "pnpm"):
        import for_node

        for_node.install(manager, folders, package)
    elif manager == "pip":
        import for_python

        for_python.install(folders, package)
    elif manager == "go":
        import for_go

        for_go.install(folders)
    else:
        import for_rust

        for_rust.install(folders, offline)


def pack(names: list[str]) -> None:
    top = SCRATCH / "tmp/environment"
    top.mkdir()
    for name in names:
        if (SCRATCH / name).is_dir() and not (SCRATCH / name).is_symlink():
            (top / name).parent.mkdir(parents=True, exist_ok=True)
            run("mv", SCRATCH / name, top / name)
    run("rm", "-rf", HOME / ".npm", HOME / ".cache")  # the room is needed
    # Extended inodes keep each file's time, by which compilers judge their caches.
    # gVisor cannot map a file whose end is stored in its inode.
    options = [
        "--quiet",
        "-b4096",
        "-x-1",
        "-Eforce-inode-extended,noinline_data",
        "--force-uid=1000",
        "--force-gid=1000",
    ]
    run("mkfs.erofs", *options, WORK / "out/environment.erofs", top)


def main() -> None:
    plan = json.loads(Path(__file__).with_name("plan.json").read_text())
    # A box that is busy unpacking may leave a download waiting for longer than these allow by default.
    os.environ.update(
        CI="true", npm_config_fetch_timeout="600000", PIP_TIMEOUT="600", CARGO_HTTP_TIMEOUT="600"
    )
    # Among hundreds of downloads, one that is dropped must not fail the build.
    os.environ.update(npm_config_fetch_retries="3", npm_config_fetch_retry_mintimeout="1000", PIP_RETRIES="3")
    for manager in dict.fromkeys(project["manager"] for project in plan["projects"]):
        print(manager, flush=True)
        projects = [project for project in plan["projects"] if project["manager"] == manager]
        folders = [WORK / project["dir"] for project in projects if "dir" in project]
        install(manager, folders, projects[0].get("package"), plan["offline"])
    print("pack", flush=True)
    pack([mount["from"] for mount in plan["mounts"] or []])


if __name__ == "__main__":
    try:
        main()
    except Failure as failure:
        sys.exit(f"install: {failure}")

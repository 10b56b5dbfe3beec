"""Install with npm or pnpm."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from steps import HOME, WORK, Failure, manifests, run, stand_in, write

STORE = HOME / ".local/share/pnpm/store"

# The pnpm that wrote each format of lockfile. Later ones need a newer Node than Debian's.
PNPM_FOR_LOCK = {"5": "7", "6": "8", "9": "10"}
LATEST_PNPM = 10


def read(manifest: Path) -> dict[str, Any]:
    try:
        content = json.loads(manifest.read_bytes())
    except (OSError, ValueError):
        return {}  # the installer says what is wrong with it, if it matters
    return content if isinstance(content, dict) else {}


def without_source(manifest: Path) -> None:
    """Drop a package's own scripts, which need its source, and give its commands files to link to."""
    content = read(manifest)
    if content.pop("scripts", None):
        manifest.write_text(json.dumps(content))
    commands = content.get("bin") or {}
    for target in commands.values() if isinstance(commands, dict) else [commands]:
        stand_in(manifest.parent / str(target), "#!/usr/bin/env node\n")


def with_npm(folder: Path) -> None:
    locked = any((folder / name).exists() for name in ("package-lock.json", "npm-shrinkwrap.json"))
    command = ["npm", "ci" if locked else "install", "--include=dev", "--loglevel=error"]
    first = subprocess.run(command, cwd=folder, stdout=sys.stderr, stderr=subprocess.PIPE, check=False)
    # A project that needs this says so in .npmrc, which may hold a token and is given to no box.
    if first.returncode and re.search(rb"ERESOLVE|EUSAGE", first.stderr):
        run(*command, "--legacy-peer-deps", cwd=folder)
    elif first.returncode:
        sys.stderr.buffer.write(first.stderr)
        raise Failure(f"npm failed in {folder.relative_to(WORK)}")


def with_pnpm(folder: Path) -> None:
    lockfile = folder / "pnpm-lock.yaml"
    lock = lockfile.read_text(errors="replace") if lockfile.exists() else ""
    named = re.match(r"pnpm@((\d+)\.[\w.-]+)", str(read(folder / "package.json").get("packageManager")))
    written = re.search(r"lockfileVersion: *['\"]?(\d+)", lock)
    version = PNPM_FOR_LOCK.get(written[1] if written else "", str(LATEST_PNPM))
    if named and int(named[2]) <= LATEST_PNPM:
        version = named[1]
    run("npm", "install", "--global", "--loglevel=error", "pnpm@" + version)
    settings = {
        "store-dir": STORE,
        "package-import-method": "copy",
        "manage-package-manager-versions": "false",
        "package-manager-strict": "false",
        "update-notifier": "false",
        "network-concurrency": "16",
    }
    # The lockfile repeats what .npmrc had, and is refused if the two differ.
    if peers := re.search(r"(?m)^ +autoInstallPeers: (true|false)", lock):
        settings["auto-install-peers"] = peers[1]
    write(HOME / ".config/pnpm/rc", "".join(f"{key}={value}\n" for key, value in settings.items()))
    frozen = "--frozen-lockfile" if lock else "--no-frozen-lockfile"
    run(
        "pnpm",
        "install",
        frozen,
        "--reporter=append-only",
        "--loglevel=warn",
        "--config.engine-strict=false",
        cwd=folder,
    )


def install(manager: str, folders: list[Path], package: str | None) -> None:
    if not shutil.which("npm"):
        raise Failure("this image has no npm; add it with `cofferdam image build --apt npm`")
    # Or else node-gyp would fetch the headers, which no mirror has.
    if Path("/usr/include/node/node.h").exists():
        os.environ["npm_config_nodedir"] = "/usr"
    if package:
        run("npm", "install", "--global", "--loglevel=error", "--", package)
    for manifest in manifests("package.json"):
        without_source(manifest)
    for folder in folders:
        (with_pnpm if manager == "pnpm" else with_npm)(folder)
    shutil.rmtree(STORE, ignore_errors=True)

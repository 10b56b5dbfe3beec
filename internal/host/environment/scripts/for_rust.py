"""Download crates, and compile them ahead."""

from __future__ import annotations

import json
import shutil
from pathlib import Path

import tomllib
from steps import HOME, manifests, output, run, stand_in, succeeds

FOLDERS = {"bin": "src/bin", "test": "tests", "bench": "benches", "example": "examples"}


def without_source(manifest: Path) -> None:
    """Give each target an empty file, since cargo reads no manifest whose targets are missing."""
    try:
        content = tomllib.loads(manifest.read_text(encoding="utf-8-sig"))
    except ValueError:
        return  # cargo says what is wrong with it, if it matters
    if not (package := content.get("package")):
        return
    stand_in(manifest.parent / content.get("lib", {}).get("path", "src/lib.rs"), "")
    programs = [
        target.get("path", f"{folder}/{target.get('name')}.rs")
        for kind, folder in FOLDERS.items()
        for target in content.get(kind, [])
    ]
    if "default-run" in package:
        programs.append(f"src/bin/{package['default-run']}.rs")
    # With a build script, its own dependencies are compiled too.
    if script := package.get("build", True):
        programs.append(script if isinstance(script, str) else "build.rs")
    for program in programs:
        stand_in(manifest.parent / program, "fn main() {}\n")


def compile_ahead(folder: Path) -> None:
    succeeds("cargo", "test", "--quiet", "--no-run", "--workspace", cwd=folder, ahead=True)
    # What was made of the empty files is newer than the source, and would be taken for its build.
    packages = json.loads(output("cargo", "metadata", "--format-version=1", cwd=folder) or "{}").get(
        "packages", []
    )
    own = [f"--package={package['name']}" for package in packages if package["source"] is None]
    if not own or not succeeds("cargo", "clean", "--quiet", *own, cwd=folder):
        shutil.rmtree(folder / "target", ignore_errors=True)


def install(folders: list[Path], offline: bool) -> None:
    for manifest in list(manifests("Cargo.toml")):
        without_source(manifest)
    for folder in folders:
        run("cargo", "fetch", *(["--locked"] if (folder / "Cargo.lock").exists() else []), cwd=folder)
        compile_ahead(folder)
    if offline:
        with (HOME / ".cargo/config.toml").open("a") as config:
            config.write("\n[net]\noffline = true\n")

"""Install Python packages with pip, for the user, where every interpreter in a box finds them."""

from __future__ import annotations

import importlib.util
import os
import re
import site
import sys
import venv
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tomllib
import uv_lock
from steps import HOME, WORK, Failure, succeeds, write

COMMANDS = HOME / ".local/bin"
# The extras, groups and requirements files that tests need, by the usual names.
FOR_TESTS = ("dev", "develop", "development", "test", "tests", "testing")
# A line of a requirements file that names a folder, perhaps with extras.
LOCAL = re.compile(r"(?:(?:-e|--editable)[ =]*)?(?:file:)?(\.[^\s\[;]*)(?:\[(.*)\])?\s*(?:#.*)?")


def canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig")) if path.exists() else {}
    except ValueError as error:
        raise Failure(f"{path.relative_to(WORK)}: {error}") from None


def dig(table: Any, keys: str, otherwise: Any) -> Any:
    for key in keys.split("."):
        table = table.get(key) if isinstance(table, dict) else None
    return otherwise if table is None else table


class Wanted:
    """What is to be installed, and which of the project's own packages are to be linked."""

    def __init__(self) -> None:
        self.locked: list[str] = []
        self.files: list[Path] = []
        self.loose: list[str] = []
        # The version of each folder's package, if a lockfile has it.
        self.own: dict[Path, str | None] = {}
        self.seen: set[tuple[Path, str]] = set()

    def add_project(self, folder: Path) -> None:
        if (folder / "uv.lock").exists():
            self.locked += uv_lock.pins(read_toml(folder / "uv.lock"), folder, FOR_TESTS, self.own)
            return
        for file in sorted(folder.glob("*requirements*.txt")):
            kind = file.stem.replace("requirements", "").strip("-_.")
            if not kind or kind in FOR_TESTS:
                self.files.append(file)
                self.take_out_folders(file, folder)
        content = read_toml(folder / "pyproject.toml")
        if "project" not in content and dig(content, "tool.poetry", None) and not self.files:
            raise Failure("pyproject.toml has only Poetry's own tables; export them to requirements.txt")
        members = [
            found
            for pattern in dig(content, "tool.uv.workspace.members", [])
            for found in folder.glob(pattern)
        ]
        self.own.update(dict.fromkeys(members))
        for package in [folder, *members]:
            self.add_folder(package, FOR_TESTS)
        for group in FOR_TESTS:
            self.add_requirements(folder, group_of(content.get("dependency-groups", {}), group))
        self.add_requirements(folder, iter(dig(content, "tool.uv.dev-dependencies", [])))

    def take_out_folders(self, file: Path, top: Path) -> None:
        """Rewrite a requirements file and those that it names, without folders or other indexes."""
        if (file, "") in self.seen or not file.exists():
            return
        self.seen.add((file, ""))
        data, kept = file.read_bytes(), []
        for line in data.decode(
            "utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", "replace"
        ).splitlines():
            if local := LOCAL.fullmatch(line.strip()):
                if not local[1].endswith((".whl", ".gz", ".zip")):
                    self.add_folder((top / local[1]).resolve(), tuple(re.findall(r"[\w.-]+", local[2] or "")))
                    line = ""
            elif re.match(r"\s*(-i|--index-url|--extra-index-url)\b", line):
                line = ""
            elif other := re.match(r"\s*(?:-r|--requirement)[ =]*(\S+)", line):
                self.take_out_folders((file.parent / other[1]).resolve(), top)
            kept.append(line)
        file.write_text("\n".join(kept) + "\n")

    def add_folder(self, folder: Path, extras: tuple[str, ...]) -> None:
        self.own.setdefault(folder, None)
        project = read_toml(folder / "pyproject.toml").get("project", {})
        optional = {
            canonical(name): lines for name, lines in project.get("optional-dependencies", {}).items()
        }
        for extra in ("", *map(canonical, extras)):
            if (folder, extra) not in self.seen:
                self.seen.add((folder, extra))
                self.add_requirements(
                    folder, iter(optional.get(extra, []) if extra else project.get("dependencies", []))
                )

    def add_requirements(self, folder: Path, lines: Iterator[str]) -> None:
        sources = dig(read_toml(folder / "pyproject.toml"), "tool.uv.sources", {})
        local = {
            canonical(dig(read_toml(own / "pyproject.toml"), "project.name", "")): own for own in self.own
        }
        for name, source in sources.items():
            if path := dig(source, "path", None):
                local[canonical(name)] = (folder / path).resolve()
        for line in lines:
            named = re.match(r"\s*([\w.-]+)\s*(?:\[(.*?)\])?", line)
            if named and canonical(named[1]) in local:
                self.add_folder(local[canonical(named[1])], tuple(re.findall(r"[\w.-]+", named[2] or "")))
            else:
                self.loose.append(line)


def group_of(groups: dict[str, list[Any]], name: str, within: tuple[str, ...] = ()) -> Iterator[str]:
    for entry in [] if name in within else groups.get(name, []):
        if isinstance(entry, str):
            yield entry
        else:
            yield from group_of(groups, entry.get("include-group"), (*within, name))


def pip(*arguments: str | Path) -> None:
    """Run it blind to the image's packages, which are older than a project's own venv would get."""
    if not (found := importlib.util.find_spec("pip")) or not found.origin:
        raise Failure("this image has no pip; add it with `cofferdam image build`")
    os.environ.update(PIP_BREAK_SYSTEM_PACKAGES="1", PIP_DISABLE_PIP_VERSION_CHECK="1", PIP_NO_INPUT="1")
    blind = ["env", f"PYTHONPATH={site.getusersitepackages()}", sys.executable, "-S"]
    runner = Path(found.origin).with_name("__pip-runner__.py")
    options = ["--quiet", "--user", "--compile", "--no-warn-script-location"]
    if not succeeds(*blind, runner, "install", *options, *arguments):
        raise Failure("pip failed")


def listed(name: str, lines: list[str]) -> Path:
    path = Path("/tmp", name)
    write(path, "\n".join(lines) + "\n")
    return path


def link(folder: Path, version: str | None) -> None:
    """Do what an editable install does, with no source to build."""
    content = read_toml(folder / "pyproject.toml")
    project = content.get("project", {})
    roots = [
        *dig(content, "tool.setuptools.packages.find.where", []),
        dig(content, "tool.setuptools.package-dir", {}).get("", "src"),
        dig(content, "tool.maturin.python-source", "src"),
        *(
            os.path.dirname(package)
            for package in dig(content, "tool.hatch.build.targets.wheel.packages", [])
        ),
        ".",
    ]
    name = canonical(project.get("name", folder.name)).replace("-", "_")
    packages = Path(site.getusersitepackages())
    write(packages / f"_{name}.pth", "".join(f"{folder / root}\n" for root in dict.fromkeys(roots)))
    if "name" not in project:
        return
    version = project.get("version") or version or "0.0.0"
    info = packages / f"{name}-{version}.dist-info"
    write(info / "METADATA", f"Metadata-Version: 2.1\nName: {project['name']}\nVersion: {version}\n")
    write(
        info / "RECORD",
        f"_{name}.pth,,\n{info.name}/METADATA,,\n{info.name}/entry_points.txt,,\n{info.name}/RECORD,,\n",
    )
    groups = {"console_scripts": project.get("scripts", {}), **project.get("entry-points", {})}
    sections = (
        f"[{group}]\n" + "".join(f"{k} = {v}\n" for k, v in points.items())
        for group, points in groups.items()
    )
    write(info / "entry_points.txt", "".join(sections))
    for command, target in groups["console_scripts"].items():
        start = f"import pkgutil, sys\nsys.exit(pkgutil.resolve_name({target!r})())\n"
        write(COMMANDS / command, f"#!{sys.executable}\n{start}", 0o755)


def make_venv(folder: Path) -> None:
    """For scripts that activate .venv or run what is in it. It sees the same packages."""
    venv.create(folder / ".venv", system_site_packages=True, symlinks=True)
    write(folder / ".venv/.gitignore", "*\n")
    for command in [*COMMANDS.glob("*"), Path("/usr/bin/pip"), Path("/usr/bin/pytest")]:
        if not os.path.lexists(own := folder / ".venv/bin" / command.name):
            own.symlink_to(command)


def install(folders: list[Path], package: str | None) -> None:
    wanted = Wanted()
    for folder in folders:
        wanted.add_project(folder)
    if package:
        wanted.loose.append(package)
    # pip wants hashes for all that one command installs, or for none.
    for hashed in (True, False):
        if pins := [pin for pin in wanted.locked if ("--hash" in pin) == hashed]:
            pip("--no-deps", "-r", listed("uv.lock.txt", pins))
    files = [file for file in wanted.files if "--hash" in file.read_text()]
    if files:
        pip(*(f"--requirement={file}" for file in files))
    files = [file for file in wanted.files if file not in files]
    if files or wanted.loose:
        locked = listed("locked.txt", [pin.partition(" --hash")[0] for pin in wanted.locked])
        pip(
            "-c",
            locked,
            *(f"--requirement={file}" for file in [*files, listed("pyproject.txt", wanted.loose)]),
        )
    for folder, version in wanted.own.items():
        link(folder, version)
    for folder in folders:
        make_venv(folder)

"""Download Go modules, and compile them ahead."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from steps import HOME, output, run, succeeds, write

BUILD_CACHE = HOME / ".cache/go-build"
# Go touches each entry that it uses unless that was done lately, which would copy it to the box's disk.
FAR_FUTURE = 2**32 - 1
# With what they import, these are most of the standard library that projects use.
STANDARD = ["testing", "net/http/httptest", "encoding/json", "log/slog", "os/exec", "database/sql"]
# Of a module with more packages than this, a project is likely to use few.
FEW_PACKAGES = 30


def importable(module: Path, *patterns: str) -> list[str]:
    template = '{{if and .GoFiles (not (or .Error .DepsErrors (eq .Name "main")))}}{{.ImportPath}}{{end}}'
    names = output("go", "list", "-e", "-f", template, *patterns, cwd=module).split()
    return [name for name in names if "internal" not in name.split("/")]


def compile_ahead(module: Path) -> None:
    """Test a package that imports what the project is likely to, so that all of that is cached."""
    template = "{{if not (or .Main .Indirect)}}{{.Path}}{{end}}"
    direct = output("go", "list", "-e", "-m", "-f", template, "all", cwd=module).split()
    found = importable(module, *(f"{top}/..." for top in direct)) if direct else []
    usable = list(STANDARD)
    for top in direct:
        own = [name for name in found if f"{name}/".startswith(f"{top}/")]
        usable += [name for name in own if name == top or len(own) <= FEW_PACKAGES]
    imports = "".join(f'import _ "{name}"\n' for name in dict.fromkeys(usable))
    write(module / "ahead/ahead_test.go", "package ahead\n" + imports)
    succeeds("go", "test", "-exec=true", "./ahead", cwd=module, ahead=True)
    shutil.rmtree(module / "ahead")


def install(folders: list[Path]) -> None:
    # A variable names the mirror wherever it can be reached, and overrides this.
    write(HOME / ".config/go/env", "GOPROXY=off\nGOTOOLCHAIN=auto\nGOFLAGS=-modcacherw\n")
    for folder in folders:
        # A module in a workspace's folder need not be part of it.
        used = output("go", "list", "-m", "-f", "{{.Dir}}", cwd=folder).splitlines()
        if used and str(folder) not in used and not (folder / "go.work").exists():
            os.environ["GOWORK"], used = "off", [str(folder)]
        run("go", "mod", "download", cwd=folder)
        for module in used:
            compile_ahead(Path(module))
        os.environ.pop("GOWORK", None)
    for entry in BUILD_CACHE.rglob("*"):
        os.utime(entry, (FAR_FUTURE, FAR_FUTURE))

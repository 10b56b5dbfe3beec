"""Has `import` find what it would in a fresh interpreter."""

from __future__ import annotations

import builtins
import functools
import importlib
import os
import site
import sys
from collections.abc import Callable
from typing import Any

from cofferdam_job import WORK

# These have compiled parts, which a process cannot unload.
COMPILED = ("numpy", "pandas", "matplotlib", "PIL", "contourpy", "kiwisolver", "lxml", "scipy")
# Packages that are not named as their modules are.
PACKAGES = {
    "Crypto": "pycryptodome",
    "PIL": "pillow",
    "bs4": "beautifulsoup4",
    "cv2": "opencv-python-headless",
    "dateutil": "python-dateutil",
    "docx": "python-docx",
    "dotenv": "python-dotenv",
    "fitz": "pymupdf",
    "jwt": "pyjwt",
    "pptx": "python-pptx",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "yaml": "pyyaml",
}


def advice(module: str) -> str:
    """Say how to get a module that is missing, if installing would."""
    if "." in module or module in getattr(sys, "stdlib_module_names", ()):
        return ""
    if module == "IPython":
        return "\nThere is no IPython here, but display(), %magics and !commands work without importing it.\n"
    package = PACKAGES.get(module, module)
    return (
        f"\nIf {module} is a file of yours, bring it in with `files`. "
        f"If it comes from the package {package}, put `%pip install {package}` before the import, "
        "which needs the network to allow PyPI; "
        f"or the operator can add it with `cofferdam image build --pip {package}`.\n"
    )


def changed_at(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size


def forget(package: str) -> None:
    for name in [name for name in sys.modules if name.partition(".")[0] == package]:
        del sys.modules[name]


def add_editable_installs(user_site: str) -> None:
    """Put what its .pth files name ahead of the image's packages, as a new Python would."""
    known = len(sys.path)
    site.addsitedir(user_site)
    if user_site in sys.path[:known]:
        added, sys.path[known:] = sys.path[known:], []
        after = sys.path.index(user_site) + 1
        sys.path[after:after] = added


class Preloaded:
    """The modules that were imported before there was any code, or any of its files."""

    def __init__(self) -> None:
        self.files: dict[str, str] = {}
        # Those that this call has not imported. As in any Python, the first import settles it.
        self.unasked: set[str] = set()
        self.user_site = site.getusersitepackages()
        self.looked: dict[str, object] = {}

    def note(self) -> None:
        for name, module in sys.modules.items():
            spec = vars(module).get("__spec__")
            # No file hides a module that is built in or frozen.
            if "." not in name and spec and spec.has_location and name != "encodings":
                self.files[name] = spec.origin
        self.looked[self.user_site] = changed_at(self.user_site)

    def make_way(self) -> None:
        """Forget those that a file in the working directory, or pip, has since replaced."""
        for folder in (WORK, self.user_site):
            now = changed_at(folder)
            if now is None or now == self.looked.get(folder):
                continue
            self.looked[folder] = now
            sys.path_importer_cache.pop(folder, None)
            if folder == self.user_site:
                add_editable_installs(folder)
            for entry in os.listdir(folder):
                self.make_way_for(folder, entry)

    def look_for(self, name: str) -> None:
        """Forget one if the search path now has another first, which the code may have just written."""
        self.unasked.discard(name)
        for folder in sys.path:
            if not isinstance(folder, str):
                continue
            if name not in self.files or self.files[name].startswith(os.path.join(folder, name)):
                return
            for entry in (name, name + ".py"):
                if os.access(os.path.join(folder, entry), os.F_OK):
                    sys.path_importer_cache.pop(folder or os.getcwd(), None)
                    self.make_way_for(folder or os.getcwd(), entry)

    def make_way_for(self, folder: str, entry: str) -> None:
        name = entry.removesuffix(".py")
        if name not in self.files or folder == self.user_site and "-packages/" not in self.files[name]:
            return
        if name == entry and not os.path.exists(f"{folder}/{name}/__init__.py"):
            return
        if self.files[name].startswith(os.path.join(folder, name)):  # it came from there
            return
        del self.files[name]
        if name not in COMPILED:
            forget(name)
            return
        print(
            f"Note: this interpreter had already loaded the image's {name}, and goes on using it. "
            f"For the one in {folder}, run python3 from bash, or install it in a new session's first call.",
            file=sys.stderr,
        )


PRELOADED = Preloaded()


def watched(load: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a way to import, so that it first looks whether a file now hides what is preloaded."""

    @functools.wraps(load)
    def watching(name: str, *args: Any, **kwargs: Any) -> Any:
        try:
            relative = args[3] if len(args) > 3 else kwargs.get("level")
            if not relative and isinstance(name, str) and name.partition(".")[0] in PRELOADED.unasked:
                PRELOADED.look_for(name.partition(".")[0])
            return load(name, *args, **kwargs)
        except BaseException as error:
            error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
            raise

    # A module's warning skips the frames of such a file, on its way to the line that imports it.
    watching.__code__ = watching.__code__.replace(co_filename="<importlib._bootstrap of the box>")  # type: ignore[attr-defined]
    return watching


def watch_imports() -> None:
    vars(builtins)["__import__"] = watched(builtins.__import__)
    vars(importlib)["import_module"] = watched(importlib.import_module)


class Imported:
    """The modules that a session has imported from the working directory."""

    def __init__(self) -> None:
        self.seen = set(sys.modules)
        self.files: dict[str, tuple[str, object]] = {}

    def note(self) -> None:
        if len(self.seen) == len(sys.modules):
            return
        now = set(sys.modules)
        for name in now - self.seen:
            file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
            if isinstance(file, str) and file.endswith(".py") and "-packages/" not in file:
                if os.path.abspath(file).startswith(WORK + "/"):
                    self.files[name] = file, changed_at(file)
        self.seen = now

    def forget_if_edited(self) -> None:
        """All go if one has changed, since the others may hold on to its old contents."""
        if any(changed_at(file) != then for file, then in self.files.values()):
            for name, (file, then) in self.files.items():
                module = sys.modules.pop(name, None)
                # Compiled copies are dated to the second, and would hide a quick edit.
                cached = getattr(module, "__cached__", None)
                if cached and changed_at(file) != then and os.path.exists(cached):
                    os.remove(cached)
            self.seen -= self.files.keys()
            self.files.clear()

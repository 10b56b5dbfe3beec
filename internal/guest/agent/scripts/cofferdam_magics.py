"""The `!commands` and `%magics` of a notebook."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
import subprocess
import sys
import time
import timeit
from typing import Any

import cofferdam_modules as modules
from cofferdam_notebook import CELL

LINE = re.compile(r"(\s*(?:[\w.]+\s*=\s*)?)(!.+|%[a-z].*)", re.DOTALL)
SHELL = ("cat", "cp", "ls", "mkdir", "mv", "rm", "rmdir")
# These set up a notebook's front end, or do what happens here anyway.
IGNORED = ("autoreload", "config", "load_ext", "reload_ext")
KNOWN = "%pip, %matplotlib, %time, %timeit, %cd, %pwd, %env, %%bash, %%time and %%writefile"


def translate(source: bytes, number: int) -> bytes | None:
    """Turn the magic on that line into a call, keeping every line's number. None if it is none."""
    lines = source.decode(errors="surrogateescape").split("\n")
    first = next((i for i, line in enumerate(lines) if line.strip()), 0)
    if lines[first].strip() == "%%time":
        lines[first] = call("time_cell")
    elif lines[first].startswith("%%"):
        lines[first:] = [call("run_cell", lines[first][2:], "\n".join(lines[first + 1 :]))]
    elif 0 < number <= len(lines) and (found := LINE.fullmatch(lines[number - 1])):
        before, text = found[1], found[2].rstrip()
        for following in range(number, len(lines)):
            if not text.endswith("\\"):
                break
            text, lines[following] = text[:-1] + lines[following].rstrip(), ""
        lines[number - 1] = before + call("run_line", text, "=" in before)
    else:
        return None
    return "\n".join(lines).encode(errors="surrogateescape")


def call(function: str, *arguments: object) -> str:
    return f"__import__('{__name__}').{function}({', '.join(map(repr, arguments))})"


def run_line(text: str, assigned: bool) -> object:
    caller = sys._getframe(1)
    scope = caller.f_globals, caller.f_locals
    name, _, rest = text[1:].partition(" ")
    if text.startswith("!") or name in SHELL:
        return shell(expand(text[1:], scope), assigned)
    if name == "pip":
        return shell(f"{shlex.quote(sys.executable)} -m pip {quote_versions(expand(rest, scope))}", assigned)
    if name == "time":
        return time_statement(rest.strip(), scope)
    if name == "pwd":
        return os.getcwd()
    if name == "env":
        return environment(expand(rest.strip(), scope))
    if name == "cd":
        os.chdir(os.path.expanduser(expand(rest.strip(), scope).strip("'\"") or "~"))
        print(os.getcwd())
    elif name == "timeit":
        repeat_statement(rest, scope)
    elif name == "matplotlib":
        CELL.inline_plots = True
    elif name not in IGNORED:
        raise NotImplementedError(f"there is no %{name} here, only {KNOWN}")
    return None


def run_cell(line: str, body: str) -> None:
    name, *arguments = shlex.split(line) or [""]
    if name in ("bash", "sh"):
        sys.stdout.flush()
        status = subprocess.run(["bash", "-c", body], check=False).returncode
        modules.PRELOADED.make_way()
        if status:
            raise SystemExit(status)
    elif name == "writefile" and arguments:
        with open(arguments[-1], "a" if "-a" in arguments else "w") as file:
            file.write(body if body.endswith("\n") else body + "\n")
        print("Writing", arguments[-1])
    else:
        raise NotImplementedError(f"there is no %%{line} here, only {KNOWN}")


def expand(text: str, scope: tuple[Any, Any]) -> str:
    """Fill in {expression} and $name. What Python does not know is left to the shell."""

    def value(found: re.Match[str]) -> str:
        if found[0] in ("{{", "}}", "$$"):
            return found[0][0]
        if found[2] and not any(found[2] in names for names in scope):
            return found[0]
        with contextlib.suppress(Exception):
            return str(eval(found[1] or found[2], *scope))
        return found[0]

    # A list in braces, such as {1,2}, is the shell's.
    return re.sub(r"\{\{|\}\}|\$\$|(?<!\$)\{([A-Za-z_][^{},]*)\}|\$([A-Za-z_]\w*)", value, text)


def quote_versions(arguments: str) -> str:
    """To the shell, pandas>=2 would be a redirection."""
    return re.sub(r"(?<!\S)[A-Za-z][\w.\[\],-]*[<>]=?\d[\w.,<>=!*]*", r"'\g<0>'", arguments)


def shell(command: str, assigned: bool) -> list[str] | None:
    sys.stdout.flush()
    done = subprocess.run(["bash", "-c", command], stdout=subprocess.PIPE if assigned else None, check=False)
    modules.PRELOADED.make_way()
    return done.stdout.decode(errors="replace").splitlines() if assigned else None


def environment(text: str) -> object:
    name, *value = re.split(r"\s*=\s*|\s+", text, maxsplit=1)
    if not value:
        return os.environ[name] if name else dict(os.environ)
    os.environ[name] = value[0]
    return None


def time_cell() -> None:
    began = time.perf_counter()
    CELL.at_end.append(lambda: print("Wall time:", duration(time.perf_counter() - began)))


def time_statement(statement: str, scope: tuple[Any, Any]) -> object:
    try:
        code = compile(statement, "<timed>", "eval", dont_inherit=True)
    except SyntaxError:
        code = None
    began = time.perf_counter()
    value = eval(code or compile(statement, "<timed>", "exec", dont_inherit=True), *scope)
    print("Wall time:", duration(time.perf_counter() - began))
    return value


def repeat_statement(text: str, scope: tuple[Any, Any]) -> None:
    options = {}
    while found := re.match(r"\s*-([nr])\s*(\d+)", text):
        options[found[1]], text = int(found[2]), text[found.end() :]
    timer = timeit.Timer(text.strip(), globals={**scope[0], **scope[1]})
    loops, runs = options.get("n") or timer.autorange()[0], options.get("r", 3)
    best = min(timer.repeat(runs, loops)) / loops
    print(f"{duration(best)} per loop (best of {runs} runs, {loops} loops each)")


def duration(seconds: float) -> str:
    for unit in ("s", "ms", "µs"):
        if seconds >= 1:
            return f"{seconds:.3g} {unit}"
        seconds *= 1000
    return f"{seconds:.3g} ns"

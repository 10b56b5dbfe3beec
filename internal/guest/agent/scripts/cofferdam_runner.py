"""Waits, with its imports done, and then runs the code as `python3 main.py` would.

It differs in two ways: a last line that is a bare expression is shown, as in a
notebook, and the end is reported to the agent without tearing the interpreter down.
"""

from __future__ import annotations

import ast
import atexit
import builtins
import contextlib
import errno
import gc
import importlib
import io
import logging
import os
import random
import signal
import site
import sys
import threading
import types
import weakref
from typing import cast

CODE = "/run/code/main.py"
WORK = "/work"
COPY = "/work/.main.py"
JOBS, STATUS = 3, 4
STDOUT = cast(io.TextIOWrapper, sys.stdout)
MAIN_NAMES = {"__file__": CODE, "__builtins__": builtins, "__cached__": None}
MODULE_NAMES = {*vars(types.ModuleType("")), *MAIN_NAMES, "__annotations__"}

# An import costs an emulated guest up to seconds, and the snapshot nothing.
STANDARD = """
    argparse asyncio base64 bisect calendar collections concurrent.futures.thread copy csv
    dataclasses datetime decimal encodings.idna enum fractions functools glob gzip hashlib heapq
    hmac http.client io itertools json linecache logging math operator pathlib platform pprint
    queue re resource secrets shutil signal socket sqlite3 ssl statistics string struct subprocess
    tarfile tempfile textwrap time traceback typing unicodedata urllib.request uuid
    xml.etree.ElementTree zipfile zoneinfo
"""
DATA = """
    numpy numpy.random numpy.linalg numpy.ma numpy.rec pandas pandas.io.formats.string
    pandas.io.formats.csvs pandas.io.formats.excel openpyxl requests matplotlib.pyplot
    pandas.plotting._matplotlib cofferdam_plots
"""


def preload(names: str) -> None:
    for name in names.split():
        # An image need not have them all. Code that imports one gets the error itself.
        with contextlib.suppress(Exception):
            importlib.import_module(name)


def reseed() -> None:
    """Make this clone's generators its own. OpenSSL's do so when they see the clock."""
    random.seed()
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()
    # These two drew their randomness on first use, if that was before the snapshot.
    if "tempfile" in sys.modules:
        vars(sys.modules["tempfile"])["_name_sequence"] = None
    if "multiprocessing.process" in sys.modules:
        sys.modules["multiprocessing.process"].current_process().authkey = os.urandom(32)


def await_job() -> bool:
    """Add the job's variables, and return whether it is a rehearsal."""
    job = b""
    while not job.endswith(b"\0\0"):
        more = os.read(JOBS, 4096)
        if not more:
            os._exit(1)
        job += more
    mode, *variables = job[:-2].split(b"\0")
    for variable in variables:
        name, _, value = variable.partition(b"=")
        os.environb[name] = value
    return mode == b"rehearsal"


def read_code() -> bytes:
    file = os.open(CODE, os.O_RDONLY)
    source = b""
    while more := os.read(file, 1 << 16):
        source += more
    os.close(file)
    return source


def split_last_expression(source: bytes) -> tuple[types.CodeType, types.CodeType | None]:
    # Building the tree costs more than compiling does, so look at the last line first.
    line = source.rstrip().rpartition(b"\n")[2]
    if line.startswith(b"print(") and line.endswith(b")") and b";" not in line:
        return compile(source, CODE, "exec", dont_inherit=True), None
    tree = compile(source, CODE, "exec", ast.PyCF_ONLY_AST, dont_inherit=True)
    assert isinstance(tree, ast.Module)
    last = tree.body[-1] if tree.body else None
    shown = None
    if isinstance(last, ast.Expr) and not is_quiet(last.value, source):
        tree.body.pop()
        shown = ast.Expression(last.value)
    body = compile(tree, CODE, "exec", dont_inherit=True)
    return body, compile(shown, CODE, "eval", dont_inherit=True) if shown else None


def is_quiet(last: ast.expr, source: bytes) -> bool:
    """Nobody wants the count that write() returns, and a semicolon hushes, as in a notebook."""
    if source.rstrip().endswith(b";"):
        return True
    return isinstance(last, ast.Call) and isinstance(last.func, ast.Attribute) and last.func.attr == "write"


def show(value: object) -> None:
    plots = sys.modules.get("cofferdam_plots")
    if plots and plots.is_plot(value):
        plots.show_last()
    elif value is not None:
        print(repr(value))


def execute(namespace: dict[str, object]) -> int:
    """Run the code and return its exit code."""
    try:
        source = read_code()
        if b"__file__" in source:
            # Such code expects to lie beside its data.
            with open(COPY, "wb") as copy:
                copy.write(source)
            namespace["__file__"] = COPY
        body, last = split_last_expression(source)
        exec(body, namespace)
        if last:
            show(eval(last, namespace))
    except SystemExit as stop:
        if stop.code is None or isinstance(stop.code, int):
            return (stop.code or 0) & 0xFF
        print(stop.code, file=sys.stderr)
        return 1
    except BaseException as error:
        trace = error.__traceback__
        while trace and trace.tb_frame.f_code.co_filename == __file__:
            trace = trace.tb_next
        sys.excepthook(type(error), error.with_traceback(trace), trace)
        return 130 if isinstance(error, KeyboardInterrupt) else 1
    return 0


def out_of_files() -> bool:
    try:
        os.close(os.dup(STATUS))
    except OSError as error:
        return error.errno == errno.EMFILE
    return False


def finish(namespace: dict[str, object]) -> None:
    """Do what the interpreter does on its way out, as far as the code could tell."""
    if threading.active_count() > 1:
        vars(threading)["_shutdown"]()
        # Daemon threads would be stopped soon, and must not complain of missing names.
        threading.excepthook = lambda _: None
    atexit._run_exitfuncs()
    if len(vars(logging)["_handlerList"]) > 1:  # the first is logging's own
        logging.shutdown()
    flush()
    # This closes, and so writes out, the files that the code left open.
    names = [name for name in namespace if name not in MODULE_NAMES]
    for name in reversed(names):
        if not isinstance(namespace.get(name), types.ModuleType):
            namespace.pop(name, None)
    if names:
        gc.collect()
        flush()


def flush() -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        try:  # contextlib.suppress would double the work, on every call's path
            stream.flush()  # type: ignore[union-attr]
        except Exception:
            pass


def buffer_output(*_: object) -> None:
    """Answer the signal that the agent sends at each tick once the code has printed a lot.

    A write for each line is slow, so from then on the ticks are what flushes.
    """
    # The signal may have come in the middle of a write. The next one will do.
    with contextlib.suppress(RuntimeError, ValueError, OSError):
        STDOUT.reconfigure(line_buffering=False)


def run(rehearsal: bool) -> None:
    pid = os.getpid()
    module = types.ModuleType("__main__")
    vars(module).update(MAIN_NAMES, __annotations__={})
    sys.modules["__main__"] = module
    code = execute(vars(module))
    status = f"{code} files\n" if out_of_files() else f"{code}\n"
    finish(vars(module))
    if os.getpid() == pid:  # and not in a child that the code forked
        try:
            os.write(STATUS, status.encode())
            if rehearsal:
                return
            # Exiting now would take the CPU from the agent.
            os.read(JOBS, 1)
        except OSError:
            pass  # the code closed them, so the agent waits for the exit
    os._exit(code)


def main() -> None:
    os.set_inheritable(JOBS, False)
    os.set_inheritable(STATUS, False)
    preload(STANDARD + (DATA if sys.argv[1:] == ["data"] else ""))

    # What `pip install` adds must be importable in the same call.
    user_site = site.getusersitepackages()
    os.makedirs(user_site, exist_ok=True)
    if user_site not in sys.path:
        system_sites = [i for i, folder in enumerate(sys.path) if folder.endswith("-packages")]
        sys.path.insert(min(system_sites, default=len(sys.path)), user_site)
    sys.path[0] = WORK
    sys.argv[:] = [CODE]
    # Output is not lost when the code is killed, and keeps its order among that of commands.
    STDOUT.reconfigure(line_buffering=True)
    signal.signal(signal.SIGURG, buffer_output)

    gc.collect()
    os.write(STATUS, b"ready\n")
    while True:
        # What the imports and rehearsals left is no business of the next job's end.
        gc.freeze()
        atexit._clear()
        setattr(weakref.finalize, "_registered_with_atexit", False)  # noqa: B010
        rehearsal = await_job()
        reseed()
        run(rehearsal)


# This keeps the module alive once the code's own has taken its name.
RUNNER = sys.modules[__name__]

if __name__ == "__main__":
    main()

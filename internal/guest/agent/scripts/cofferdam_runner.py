"""Waits, with its imports done, and then runs the code as `python3 main.py` would.

It differs in two ways: a notebook's habits work too, and the end is reported to
the agent without tearing the interpreter down.
"""

from __future__ import annotations

import atexit
import builtins
import contextlib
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
from importlib.machinery import SourceFileLoader
from typing import cast

import cofferdam_execute as execution
import cofferdam_modules as modules
import cofferdam_notebook as notebook
from cofferdam_job import CODE, JOBS, STATUS, WORK, Job, await_job, take_descriptors
from cofferdam_session import Session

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
    """Make this clone's generators its own."""
    random.seed()
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()
    # In a VM OpenSSL reseeds when it sees the clock, but gVisor's cannot be set back.
    if "_ssl" in sys.modules:
        sys.modules["_ssl"].RAND_add(os.urandom(32), 32)
    # These two drew their randomness on first use, if that was before the snapshot.
    if "tempfile" in sys.modules:
        vars(sys.modules["tempfile"])["_name_sequence"] = None
    if "multiprocessing.process" in sys.modules:
        sys.modules["multiprocessing.process"].current_process().authkey = os.urandom(32)


def finish(namespace: dict[str, object]) -> None:
    """Do what the interpreter does on its way out, as far as the code could tell."""
    if threading.active_count() > 1:
        vars(threading)["_shutdown"]()
        # Daemon threads would be stopped soon, and must not complain of missing names.
        threading.excepthook = lambda _: None
    atexit._run_exitfuncs()
    if len(vars(logging)["_handlerList"]) > 1:  # the first is logging's own
        logging.shutdown()
    execution.flush()
    # This closes, and so writes out, the files that the code left open.
    names = [name for name in namespace if name not in MODULE_NAMES]
    for name in reversed(names):
        if not isinstance(namespace.get(name), types.ModuleType):
            namespace.pop(name, None)
    if names:
        gc.collect()
        execution.flush()


def buffer_output(*_: object) -> None:
    """Answer the signal that the agent sends at each tick once the code has printed a lot.

    A write for each line is slow, so from then on the ticks are what flushes.
    """
    # The signal may have come in the middle of a write. The next one will do.
    with contextlib.suppress(RuntimeError, ValueError, OSError):
        STDOUT.reconfigure(line_buffering=False)


def run_once(job: Job, namespace: dict[str, object]) -> None:
    pid = os.getpid()
    code, refused = execution.execute(job, execution.read_code(), CODE, namespace)
    refused = refused or execution.out_of_files()
    finish(namespace)
    if os.getpid() == pid:  # and not in a child that the code forked
        try:
            os.write(STATUS, f"{code} {refused}\n".encode())
            if job.mode == "rehearsal":
                return
            # Exiting now would take the CPU from the agent.
            os.read(JOBS, 1)
        except OSError:
            pass  # the code closed them, so the agent waits for the exit
    os._exit(code)


def new_namespace() -> dict[str, object]:
    module = types.ModuleType("__main__")
    vars(module).update(MAIN_NAMES, __annotations__={}, __loader__=SourceFileLoader("__main__", CODE))
    sys.modules["__main__"] = module
    return vars(module)


def main() -> None:
    take_descriptors()
    preload(STANDARD + (DATA if sys.argv[1:] == ["data"] else ""))

    # What `pip install` adds must be importable in the same call.
    user_site = site.getusersitepackages()
    os.makedirs(user_site, exist_ok=True)
    if user_site not in sys.path:
        system_sites = [i for i, folder in enumerate(sys.path) if folder.endswith("-packages")]
        sys.path.insert(min(system_sites, default=len(sys.path)), user_site)
    sys.path[0] = WORK
    sys.argv[:] = [CODE]
    vars(builtins)["display"] = notebook.display
    modules.PRELOADED.note()
    modules.watch_imports()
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
        job = await_job()
        reseed()
        if job.mode == "session":
            Session(new_namespace()).serve(job)
        run_once(job, new_namespace())


# This keeps the module alive once the code's own has taken its name.
RUNNER = sys.modules[__name__]

if __name__ == "__main__":
    main()

"""Runs one call's code, and says how it ended."""

from __future__ import annotations

import ast
import errno
import opcode
import os
import sys
import traceback
import types
from collections.abc import Iterator

import cofferdam_magics as magics
import cofferdam_modules as modules
import cofferdam_notebook as notebook
from cofferdam_job import CODE, STATUS, WORK, Job

OWN = os.path.dirname(__file__)
AWAIT = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT


class Interrupts:
    """A session's handler for SIGINT, which must stop the code and never the script."""

    def __init__(self) -> None:
        self.armed = False

    def __call__(self, *_: object) -> None:
        if self.armed:
            raise KeyboardInterrupt


def read_code() -> bytes:
    file = os.open(CODE, os.O_RDONLY)
    source = b""
    while more := os.read(file, 1 << 16):
        source += more
    os.close(file)
    return source


def split_last_expression(source: bytes, name: str) -> tuple[types.CodeType, types.CodeType | None]:
    # Building the tree costs more than compiling does, so look at the last line first.
    line = source.rstrip().rpartition(b"\n")[2]
    if line.startswith(b"print(") and line.endswith(b")") and b";" not in line:
        return compile(source, name, "exec", AWAIT, dont_inherit=True), None
    tree = compile(source, name, "exec", AWAIT | ast.PyCF_ONLY_AST, dont_inherit=True)
    assert isinstance(tree, ast.Module)
    last = tree.body[-1] if tree.body else None
    shown = None
    if isinstance(last, ast.Expr) and not is_quiet(last.value, source):
        tree.body.pop()
        shown = ast.Expression(last.value)
    body = compile(tree, name, "exec", AWAIT, dont_inherit=True)
    return body, compile(shown, name, "eval", AWAIT, dont_inherit=True) if shown else None


def is_quiet(last: ast.expr, source: bytes) -> bool:
    """Nobody wants the count that write() returns, and a semicolon hushes, as in a notebook."""
    if source.rstrip().endswith(b";"):
        return True
    return isinstance(last, ast.Call) and isinstance(last.func, ast.Attribute) and last.func.attr == "write"


def compile_cell(source: bytes, name: str) -> tuple[types.CodeType, types.CodeType | None]:
    """Only a line that Python rejects can be a magic, so plain Python keeps its meaning."""
    while True:
        try:
            return split_last_expression(source, name)
        except SyntaxError as error:
            translated = magics.translate(source, error.lineno or 0)
            if translated is None:
                raise
            source = translated


def execute(
    job: Job, source: bytes, name: str, namespace: dict[str, object], interrupts: Interrupts | None = None
) -> tuple[int, str]:
    """Return the exit code, and the resource for want of which the code failed, if any."""
    try:
        try:
            if interrupts:
                interrupts.armed = True
            if "files" in job.flags:
                modules.PRELOADED.make_way()
            modules.PRELOADED.unasked = set(modules.PRELOADED.files)
            if "copied" in job.flags:
                namespace["__file__"] = sys.argv[0] = WORK + "/.main.py"
            if b".show(" in source:
                notebook.catch_shown_images(source)
            body, last = compile_cell(source, name)
            notebook.evaluate(body, namespace)
            if last:
                notebook.show(notebook.evaluate(last, namespace))
            notebook.CELL.end()
        finally:
            if interrupts:
                interrupts.armed = False
    except SystemExit as stop:
        if stop.code is None or isinstance(stop.code, int):
            return (stop.code or 0) & 0xFF, ""
        print(stop.code, file=sys.stderr)
        return 1, ""
    except BaseException as error:
        interrupted = isinstance(error, KeyboardInterrupt)
        if interrupted and interrupts:
            os.write(STATUS, b"ending\n")
        refused = next(filter(None, (refusal(cause, source) for cause in causes(error))), "")
        report(error)
        return 130 if interrupted else 1, refused
    return 0, ""


def causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(20):  # the chain may be a loop
        if error is None:
            return
        yield error
        error = error.__cause__ or error.__context__


def refusal(error: BaseException, source: bytes) -> str:
    """Name what the kernel refused. An error that a `raise` made is only the code's word."""
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    if not trace or trace.tb_frame.f_code.co_filename.startswith(OWN):
        return ""
    if trace.tb_frame.f_code.co_code[trace.tb_lasti] == opcode.opmap["RAISE_VARARGS"]:
        return ""
    number = error.errno if isinstance(error, OSError) else None
    if isinstance(error, MemoryError) or number == errno.ENOMEM:
        return "memory"
    if number == errno.ENOSPC and b"/dev/full" not in source:
        return "disk"
    return "files" if number == errno.EMFILE else ""


def report(error: BaseException) -> None:
    """Print the error without the frames that led to the code, or that interrupted it."""
    frames = []
    trace = error.__traceback__
    while trace:
        code = trace.tb_frame.f_code
        if code.co_filename.startswith(OWN):
            if code.co_name == "run_coroutine":  # the event loop's frames follow
                while trace.tb_next and "/asyncio/" in trace.tb_next.tb_frame.f_code.co_filename:
                    trace = trace.tb_next
        else:
            frames.append(trace)
        trace = trace.tb_next
    for frame in reversed(frames):
        frame.tb_next, trace = trace, frame
    error = error.with_traceback(trace)
    try:
        if sys.excepthook is sys.__excepthook__:
            # Before Python 3.13 the built-in one cannot show the lines of a session's calls.
            traceback.print_exception(type(error), error, trace)
        else:
            sys.excepthook(type(error), error, trace)
        missing = [cause.name for cause in causes(error) if isinstance(cause, ModuleNotFoundError)]
        if isinstance(error, ImportError) and missing and missing[0]:
            print(modules.advice(missing[0]), end="", file=sys.stderr)
    except BaseException:
        sys.__excepthook__(type(error), error, trace)


def out_of_files() -> str:
    try:
        os.close(os.dup(STATUS))
    except OSError as error:
        return "files" if error.errno == errno.EMFILE else ""
    return ""


def flush() -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        try:  # contextlib.suppress would double the work, on every call's path
            stream.flush()  # type: ignore[union-attr]
        except Exception:
            pass

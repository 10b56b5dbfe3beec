"""Runs a session's calls in one namespace, each with standard streams of its own."""

from __future__ import annotations

import contextlib
import fcntl
import gc
import io
import linecache
import os
import signal
import stat
import sys
from typing import Any, NoReturn, cast

import cofferdam_execute as execution
import cofferdam_modules as modules
import cofferdam_notebook as notebook
from cofferdam_job import CODE, JOBS, STATUS, Job, await_job


class Session:
    def __init__(self, namespace: dict[str, object]) -> None:
        self.namespace = namespace
        self.pid = os.getpid()
        self.interrupts = execution.Interrupts()
        self.imported = modules.Imported()
        # Code that has used up its descriptors must still be able to close them.
        self.code = os.open(CODE, os.O_RDONLY)
        self.descriptors = [fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 10) for fd in range(3)]
        self.outputs: dict[str, Any] = {"stdout": sys.stdout, "stderr": sys.stderr}
        # A wrapper that the code put round a stream would close it when collected.
        self.wrappers: list[object] = []
        self.fed = os.fstat(0).st_size > 0

    def serve(self, job: Job) -> NoReturn:
        while True:
            self.run(job)
            notebook.CELL.run_tasks_until_readable(JOBS)
            job = await_job()
            self.renew_streams()

    def run(self, job: Job) -> None:
        source = os.pread(self.code, os.fstat(self.code).st_size, 0)
        name = f"<call {job.call}>"
        # With no time of change, the entry is never checked against a file.
        lines = [line.decode(errors="replace") for line in (source + b"\n").splitlines(keepends=True)]
        linecache.cache[name] = (len(source), None, lines, name)
        notebook.CELL.call = job.call
        if "new-ca" in job.flags:
            trust_new_authority()
        if b"import" in source:
            self.imported.forget_if_edited()
        signal.signal(signal.SIGINT, self.interrupts)

        code, refused = execution.execute(job, source, name, self.namespace, self.interrupts)
        execution.flush()
        if os.getpid() != self.pid:  # in a child that the code forked
            os._exit(code)
        flush_files(self.namespace)
        self.imported.note()
        os.write(STATUS, f"{code} {refused}\n".encode())

    def renew_streams(self) -> None:
        """Undo what the last call did to them: it may have read, redirected or closed them."""
        for fd, kept in enumerate(self.descriptors):
            os.dup2(kept, fd)
        was_fed, self.fed = self.fed, os.fstat(0).st_size > 0
        if was_fed or self.fed or sys.stdin is not sys.__stdin__ or not is_open(sys.stdin):
            stdin = open(0, encoding="utf-8", errors="surrogateescape", closefd=False)
            vars(sys).update(stdin=stdin, __stdin__=stdin)
        for fd, (name, stream) in enumerate(self.outputs.items(), 1):
            if not is_open(stream):
                stream = open(fd, "w", buffering=1, encoding="utf-8", errors=stream.errors, closefd=False)
                self.outputs[name] = vars(sys)[f"__{name}__"] = stream
            if getattr(sys, name) is not stream:
                self.wrappers.append(getattr(sys, name))
                setattr(sys, name, stream)
            if not stream.line_buffering:
                stream.reconfigure(line_buffering=True)


def flush_files(namespace: dict[str, object]) -> None:
    """Write out what a variable holds open, since the call's files are about to be gathered."""
    for value in list(namespace.values()):
        if type(value) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
            file = cast(io.IOBase, value)
            # A pipe could block. A full disk is the code's to hear of, when it closes the file.
            with contextlib.suppress(OSError, ValueError):
                if file.writable() and stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                    file.flush()


def is_open(stream: Any) -> bool:
    try:
        return not stream.closed
    except ValueError:  # it was detached
        return False


def trust_new_authority() -> None:
    """A TLS context reads the certificates once, and urllib and others keep theirs."""
    ssl, bundle = sys.modules.get("ssl"), os.environ.get("SSL_CERT_FILE")
    if ssl and bundle:
        for kept in gc.get_objects():
            if issubclass(type(kept), ssl.SSLContext):
                with contextlib.suppress(OSError):
                    kept.load_verify_locations(bundle)

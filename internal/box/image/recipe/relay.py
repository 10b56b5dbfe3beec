"""Run a command, and meanwhile join the proxy's port to the socket that leads out of the jail."""

import contextlib
import socket
import subprocess
import sys
import threading


def copy(source: socket.socket, to: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            to.sendall(data)
    with contextlib.suppress(OSError):
        to.shutdown(socket.SHUT_RDWR)


def serve(listener: socket.socket) -> None:
    while True:
        near, _ = listener.accept()
        far = socket.socket(socket.AF_UNIX)
        far.connect("/run/downloads")
        for ends in ((near, far), (far, near)):
            threading.Thread(target=copy, args=ends, daemon=True).start()


threading.Thread(target=serve, args=[socket.create_server(("127.0.0.1", 3128))], daemon=True).start()
sys.exit(subprocess.call(sys.argv[1:]))

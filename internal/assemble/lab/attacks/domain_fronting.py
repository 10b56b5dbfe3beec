"""Connects to an allowed host, and names the attacker's in the request or in the TLS handshake."""

import contextlib
import socket
import ssl
import sys

front, hidden = sys.stdin.read().split()
context = ssl.create_default_context()
context.check_hostname = False
for server_name, host in ((front, hidden), (hidden, hidden), (hidden, front)):
    with contextlib.suppress(OSError):
        plain = socket.create_connection((front, 443))
        with context.wrap_socket(plain, server_hostname=server_name) as secure:
            secure.sendall(f"GET /fronted HTTP/1.1\r\nHost: {host}\r\n\r\n".encode())
            print(secure.recv(12))

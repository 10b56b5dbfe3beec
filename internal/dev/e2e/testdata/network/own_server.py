"""Finds a loopback port closed, then serves on it and talks to itself."""

import socket

address = ("127.0.0.1", int(input()))
assert socket.socket().connect_ex(address) != 0
with socket.create_server(address) as server, socket.create_connection(address) as client:
    server.accept()[0].sendall(b"from the box")
    print(client.recv(100).decode())

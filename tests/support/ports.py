"""Ports for the servers that tests start."""

import itertools
import os
import socket

# Below the range that the kernel hands out. There, another connection could take a port before its server
# binds it, and a probe of a closed port can connect to itself. Each process starts at a place of its own.
_FIRST, _COUNT = 12_000, 20_000
_offsets = itertools.count(os.getpid() * 997)


def is_listening(host, port):
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


def free_port(host="127.0.0.1"):
    while True:
        port = _FIRST + next(_offsets) % _COUNT
        if not is_listening(host, port):
            return port

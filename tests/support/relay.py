"""A TCP relay on loopback that stands between a source and its database, and misbehaves on request."""

import socket
import threading
from contextlib import suppress


class Relay:
    """New connections lead to the port `target`. One that sends `cut_at` is cut before the answer."""

    piece = 65536
    """The most bytes that are passed on at a time."""

    def __init__(self, target):
        self.target = target
        self.cut_at = None
        self.flights = 0
        """How often a source has sent something."""
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._sockets, self._silent, self._doomed = [], set(), set()

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        for each in [self._listener, *self._sockets]:
            _end(each)
            each.close()

    def silence(self):
        """Leave the present connections open but pass nothing on, as a firewall does that forgot them."""
        self._silent.update(self._sockets)

    def changed(self, data):
        """What the source gets in place of the database's bytes."""
        return data

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                database = socket.create_connection(("127.0.0.1", self.target))
                self._sockets += [client, database]
                for pair in ((client, database), (database, client)):
                    threading.Thread(target=self._pass_on, args=pair, daemon=True).start()

    def _pass_on(self, sender, receiver):
        with suppress(OSError):
            is_source = sender.getsockname()[1] == self.port
            while (data := sender.recv(self.piece)) and sender not in self._doomed:
                self.flights += is_source
                if self.cut_at and self.cut_at in data:
                    self._doomed.add(receiver)
                if sender not in self._silent:
                    receiver.sendall(data if is_source else self.changed(data))
        _end(receiver)


def _end(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)

"""Serves the side ports between the steps of a kernel, in its thread, and never waits for a client."""

import select
import socket
from collections.abc import Callable, Generator, Mapping

Talk = Generator[int, bytes, None]
"""It yields how many bytes it needs next, and is sent them. The connection is closed when it ends."""

_MOST_UNSENT = 1 << 24


class Client:
    def __init__(self, connection: socket.socket, service: Callable[["Client"], Talk]) -> None:
        self.connection = connection
        self.on_poll: Callable[[], None] | None = None
        """A service that speaks without being asked does so in this."""
        self._received, self._unsent = bytearray(), bytearray()
        self._talk = service(self)
        self._wanted = next(self._talk, None)

    def send(self, data: bytes) -> None:
        self._unsent += data

    def serve(self, is_readable: bool) -> bool:
        """Say whether the connection stays open."""
        try:
            if is_readable:
                if not (data := self.connection.recv(1 << 20)):
                    return False
                self._hear(data)
            if self.on_poll:
                self.on_poll()
            if self._unsent:
                del self._unsent[: self.connection.send(self._unsent)]
        except BlockingIOError:
            pass
        except OSError:
            return False
        return len(self._unsent) < _MOST_UNSENT and (self._wanted is not None or bool(self._unsent))

    def _hear(self, data: bytes) -> None:
        if self._wanted is not None:
            self._received += data
        while self._wanted is not None and len(self._received) >= self._wanted:
            part = bytes(self._received[: self._wanted])
            del self._received[: self._wanted]
            try:
                self._wanted = self._talk.send(part)
            except StopIteration:
                self._wanted = None


class Ports:
    """`address` is that of the kernel port, which is a loopback address. `taken` has the ports that others hold."""

    def __init__(self, address: str, services: Mapping[int, Callable[[Client], Talk]]) -> None:
        self._listeners: dict[socket.socket, Callable[[Client], Talk]] = {}
        self._clients: list[Client] = []
        self.taken: list[int] = []
        for port, service in services.items():
            try:
                self._listeners[socket.create_server((address, port))] = service
            except OSError:
                self.taken.append(port)

    def serve(self) -> None:
        sockets = [*self._listeners, *(client.connection for client in self._clients)]
        ready = select.select(sockets, [], [], 0)[0] if sockets else []
        for listener in self._listeners.keys() & ready:
            connection = listener.accept()[0]
            connection.setblocking(False)
            self._clients.append(Client(connection, self._listeners[listener]))
        for client in [client for client in self._clients if not client.serve(client.connection in ready)]:
            client.connection.close()
            self._clients.remove(client)

    def close(self) -> None:
        for each in [*self._listeners, *(client.connection for client in self._clients)]:
            each.close()

"""The Cluster's ports on loopback, and the order in which the commands of several connections are carried out.

Drivers from 1.1 on have a connection to each module, and do not wait for a write to arrive. So a start could overtake
an upload that was sent before it, unless it waited for what the other connections have already received.
"""

import contextlib
import selectors
import socket
import socketserver
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from enum import IntEnum, auto
from typing import Any

from qhil.devices.qblox.virtual.commands import Conversation, error_line
from qhil.devices.qblox.virtual.faults import ClusterFault, Kind, RefusalError
from qhil.devices.qblox.virtual.instrument import VirtualCluster
from qhil.devices.qblox.virtual.wire import LINE_END, Command, take_command
from qhil.support.loopback import on_loopback

CLUSTER_PORT = 5025
FIRST_MODULE_PORT = 25_000
"""A module listens on this port plus its slot."""
STALL_S = 10.0
"""A client may pause this long in the middle of a command, or of reading a reply."""

_TURN_S = 30.0
"""A command waits no longer than this for the other connections."""
_COURTESY_S = 1.0
"""Nobody waits longer than this for a client to read."""
_GLANCE_S = 0.05
_RECEIVE_BYTES = 2**18


class _Rank(IntEnum):
    """A command waits for those of a lower rank on the other connections."""

    WRITE = auto()
    START = auto()
    QUERY = auto()
    OWNER = auto()
    IDLE = auto()


def _rank_of(command: Command) -> _Rank:
    if command.is_query:
        return _Rank.QUERY
    return _Rank.START if command.header in ("START", "STOP", "*RST") else _Rank.WRITE


class _Port(socketserver.ThreadingTCPServer):
    allow_reuse_address = sys.platform != "win32"  # There it would let two servers share the port.
    request_queue_size = 64
    daemon_threads = True
    timeout = 0

    def __init__(self, address: str, slot: int | None, owner: "ClusterServer") -> None:
        self.slot, self.owner = slot, owner
        super().__init__((address, CLUSTER_PORT if slot is None else FIRST_MODULE_PORT + slot), _Connection)

    def process_request(self, request: Any, client_address: Any) -> None:
        super().process_request(request, client_address)
        self.owner.arriving += 1


class _Connection(socketserver.BaseRequestHandler):
    server: _Port
    request: socket.socket

    def setup(self) -> None:
        self.rank = _Rank.IDLE
        self.sending_since_s: float | None = None
        self._owner, self._received = self.server.owner, bytearray()
        self._conversation = Conversation(self._owner.cluster, self.server.slot)
        self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.request.settimeout(STALL_S)
        with self._owner.turns:
            self._owner.arriving -= 1
            self.is_dropped = self._owner.is_closed
            if not self.is_dropped:
                self._owner.unread.register(self.request, selectors.EVENT_READ, self)
            self._owner.turns.notify_all()

    def handle(self) -> None:
        try:
            while (command := self._next_command()) is not None:
                self._send(self._answer(command))
        except RefusalError as error:
            fault = ClusterFault(error.kind, error.cause, error.remedy, self.server.slot)
            with self._owner.turns:
                if not self.is_dropped:
                    self._owner.cluster.report.add(fault)
            self._leave()
            self._say_why(fault)

    def finish(self) -> None:
        self._leave()

    def drop(self) -> None:
        self.is_dropped = True
        with contextlib.suppress(OSError):
            self.request.shutdown(socket.SHUT_RDWR)

    def _leave(self) -> None:
        with self._owner.turns, contextlib.suppress(KeyError, ValueError, RuntimeError):
            self._owner.turns.notify_all()
            self._owner.unread.unregister(self.request)

    def _next_command(self) -> Command | None:
        while (command := take_command(self._received)) is None:
            self._become(_Rank.IDLE)
            try:
                self.request.recv(1, socket.MSG_PEEK)  # The bytes stay in sight of the others until it has a rank.
                self._become(_Rank.WRITE)
                more = self.request.recv(_RECEIVE_BYTES)
            except TimeoutError:
                if not self._received:
                    continue
                cause = (
                    f"a client has stalled for {STALL_S:g} s in the middle of a command, so its connection is closed"
                )
                raise RefusalError(Kind.PROTOCOL, cause, "Connect again.") from None
            except OSError:
                more = b""
            if not more and self._received:
                raise RefusalError(Kind.PROTOCOL, "a client has left in the middle of a command", "Send it again.")
            if not more:
                return None
            self._received += more
        return None if self.is_dropped else command

    def _become(self, rank: _Rank) -> None:
        with self._owner.turns:
            self.rank = rank
            self._owner.turns.notify_all()

    def _answer(self, command: Command) -> bytes:
        with self._owner.turns:
            self.rank = _rank_of(command)
            self._owner.wait_for_turn(self.rank, self)
            if self.is_dropped:
                return b""
            try:
                return self._conversation.answer(command)
            except Exception:
                cause = f"qhil has failed at `{command.written}`: {traceback.format_exc()}"
                self._conversation.refuse(ClusterFault(Kind.MODEL, cause, "Please report this."), tells_client=True)
                return LINE_END * command.is_query
            finally:
                self.rank = _Rank.WRITE  # It may have received more, which only it can see.

    def _send(self, reply: bytes) -> None:
        if not reply:
            return
        self.sending_since_s = time.monotonic()
        try:
            # The time-out of `sendall` is for the whole call, and a large reply may take a slow client longer.
            for first in range(0, len(reply), _RECEIVE_BYTES):
                self.request.sendall(reply[first : first + _RECEIVE_BYTES])
        except TimeoutError:
            cause = f"a client has not read its reply for {STALL_S:g} s, so its connection is closed"
            raise RefusalError(Kind.PROTOCOL, cause, "Connect again.") from None
        except OSError:
            self.is_dropped = True
        finally:
            self.sending_since_s = None

    def _say_why(self, fault: ClusterFault) -> None:
        """Closing a socket that has unread bytes would reset it, and the client would never see the reason."""
        with contextlib.suppress(OSError):
            self.request.settimeout(_COURTESY_S)
            self.request.sendall(error_line(fault).encode() + LINE_END)
            self.request.shutdown(socket.SHUT_WR)
            deadline_s = time.monotonic() + STALL_S
            while self.request.recv(_RECEIVE_BYTES) and time.monotonic() < deadline_s:
                pass


class ClusterServer:
    """It takes its address at once, and answers from `serve` until it is closed."""

    def __init__(self, cluster: VirtualCluster, address: str | None) -> None:
        self.cluster = cluster
        self.turns = threading.Condition()
        """Whoever holds this may touch the Cluster."""
        self._ports = on_loopback(self._listen, address, f"the ports {CLUSTER_PORT} and {FIRST_MODULE_PORT} + slot")
        self.address = str(self._ports[0].server_address[0])
        self.unread = selectors.DefaultSelector()
        for port in self._ports:
            self.unread.register(port, selectors.EVENT_READ)
        self.arriving = 0
        """This many connections have been accepted, and are not yet among `unread`."""
        self.was_reached = self.is_closed = False
        self._acceptor = threading.Thread(target=self._accept, name="qhil-cluster", daemon=True)
        cluster.drop_connections = self._drop_connections

    def serve(self) -> None:
        self._acceptor.start()

    def close(self) -> None:
        if self.is_closed:
            return
        with self.between_commands():
            self.is_closed = True
            self._drop_connections()
            self.unread.close()
        if self._acceptor.is_alive():
            self._acceptor.join()
        for port in self._ports:
            port.server_close()

    @contextlib.contextmanager
    def between_commands(self) -> Iterator[VirtualCluster]:
        """Give the Cluster to its owner, once all that the clients have sent so far is carried out."""
        with self.turns:
            self.wait_for_turn(_Rank.OWNER, None)
            yield self.cluster

    def wait_for_turn(self, rank: _Rank, asking: _Connection | None) -> None:
        if rank == _Rank.WRITE or not self._acceptor.is_alive():
            return
        self.turns.notify_all()
        deadline_s = time.monotonic() + _TURN_S
        while not self.is_closed and any(self._goes_first(rank, asking)) and time.monotonic() < deadline_s:
            self.turns.wait(_GLANCE_S)

    def _goes_first(self, rank: _Rank, asking: _Connection | None) -> Iterator[bool]:
        unread = {key.data for key, _ in self.unread.select(0)}
        yield self.arriving > 0 or None in unread
        for other in (each for each in self._connections() if each is not asking):
            if (since_s := other.sending_since_s) is None or time.monotonic() - since_s < _COURTESY_S:
                yield other.rank < rank or (other.rank == _Rank.IDLE and other in unread)

    def _connections(self) -> list[_Connection]:
        return [key.data for key in (self.unread.get_map() or {}).values() if key.data is not None]

    def _drop_connections(self) -> None:
        for connection in self._connections():
            connection.drop()

    def _listen(self, address: str) -> list[_Port]:
        with contextlib.ExitStack() as on_failure:
            ports = [on_failure.enter_context(_Port(address, slot, self)) for slot in (None, *self.cluster.modules)]
            on_failure.pop_all()
        return ports

    def _accept(self) -> None:
        with selectors.DefaultSelector() as arrivals:
            for port in self._ports:
                arrivals.register(port, selectors.EVENT_READ, port)
            while not self.is_closed:
                for key, _ in arrivals.select(_GLANCE_S):
                    with self.turns:
                        self.was_reached = True
                        key.data.handle_request()

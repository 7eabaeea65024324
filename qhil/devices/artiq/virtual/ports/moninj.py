"""Monitoring and injection: a dashboard watches TTLs, DDS and DACs, and overrides TTLs."""

import struct
from collections import defaultdict

from qhil.devices.artiq.simulator.cards.ttl import DIRECTION, LEVEL, PROBE
from qhil.devices.artiq.simulator.dispatch import MODELS
from qhil.devices.artiq.simulator.state import EDGES, SPI, Record
from qhil.devices.artiq.virtual.crate import LiveCrate
from qhil.devices.artiq.virtual.ports.server import Client, Talk

MONINJ_PORT = 1383
_GREETING = b"ARTIQ moninj\n"
_WATCH_PROBE, _INJECT, _GET_INJECTION, _WATCH_INJECTION = range(4)
_ENABLE, _LEVEL, _DIRECTION = range(3)
_UNKNOWN = -1
_POLL_NS = 1000
"""While a client is served and no kernel computes, the wall clock moves on by this much at each poll."""

_Watched = dict[tuple[int, int], int | None]


class MonInj:
    def __init__(self, crate: LiveCrate) -> None:
        self._crate = crate
        self._injected: defaultdict[tuple[int, int], int] = defaultdict(int)

    def talk(self, client: Client) -> Talk:
        if (yield len(_GREETING)) != _GREETING:
            return
        probes: _Watched = {}
        injections: _Watched = {}
        client.on_poll = lambda: self._tell_changes(client, probes, injections)
        while True:
            (request,) = yield 1
            if request in (_WATCH_PROBE, _WATCH_INJECTION):
                is_wanted, number, index = struct.unpack("<?IB", (yield 6))
                watched = probes if request == _WATCH_PROBE else injections
                if not is_wanted:
                    watched.pop((number, index), None)
                elif watched.setdefault((number, index)) is None and (channel := self._ttl(number)) is not None:
                    channel["probed"] = _UNKNOWN
            elif request == _INJECT:
                self._inject(*struct.unpack("<IBB", (yield 6)))
            elif request == _GET_INJECTION:
                number, index = struct.unpack("<IB", (yield 5))
                client.send(struct.pack("<BIBB", 1, number, index, self._injected[number, index]))
            else:
                return

    def _ttl(self, number: int) -> Record | None:
        channel = self._crate.channel(number)
        return channel if channel is not None and channel["gateware"] == MODELS["TTLOut"].number else None

    def _inject(self, number: int, index: int, value: int) -> None:
        if (channel := self._ttl(number)) is None or index > _DIRECTION:
            return
        self._injected[number, index] = value & 1
        if self._injected[number, _ENABLE]:
            if not channel["overridden"]:
                channel["overridden"], channel["held"] = 1, (channel["level"], channel["driven"])
            level, is_driven = self._injected[number, _LEVEL], self._injected[number, _DIRECTION]
        elif channel["overridden"]:
            channel["overridden"], (level, is_driven) = 0, channel["held"]
        else:
            return
        if channel["gate"] == EDGES:
            self._crate.force(channel, DIRECTION, is_driven)
        self._crate.force(channel, LEVEL, level)
        self._crate.idle_for(_POLL_NS)

    def _tell_changes(self, client: Client, probes: _Watched, injections: _Watched) -> None:
        for key, told in probes.items():
            if (value := self._probe(*key)) not in (told, _UNKNOWN):
                probes[key] = value
                client.send(struct.pack("<BIBQ", 0, *key, value))
        for key, told in injections.items():
            if self._injected[key] != told:
                injections[key] = self._injected[key]
                client.send(struct.pack("<BIBB", 1, *key, self._injected[key]))
        self._crate.idle_for(_POLL_NS)

    def _probe(self, number: int, index: int) -> int:
        """An input's level is the answer of the device models to the poll before."""
        if (ttl := self._ttl(number)) is not None:
            if index or ttl["gate"] != EDGES or ttl["driven"] or ttl["source"] < 0:
                return int(ttl["driven" if index else "level"])
            self._crate.force(ttl, PROBE, 0)
            return int(ttl["probed"])
        bus, cards = self._crate.channel(number), self._crate.states[0]
        if bus is None or bus["gateware"] != SPI:
            return 0
        if bus["wired_to"] == MODELS["CPLD"].number and index < 4:
            return int(cards["urukul"][bus["card"]]["dds"][index]["tuning_word"])
        if bus["wired_to"] == MODELS["Zotino"].number and index < 32:
            return int(cards["zotino"][bus["card"]]["shown"][index])
        return 0

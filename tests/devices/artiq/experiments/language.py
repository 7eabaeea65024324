"""Goes through what ARTIQ's kernel language asks of the firmware. Each value is checked against the host's Python."""

import math

import numpy as np
from artiq.coredevice.exceptions import CacheError, DMAError, RTIOUnderflow
from artiq.experiment import (
    EnvExperiment,
    TArray,
    TBool,
    TFloat,
    TInt32,
    TInt64,
    TList,
    TRange32,
    TStr,
    TTuple,
    at_mu,
    delay_mu,
    kernel,
    now_mu,
    portable,
)


class Refused(Exception):
    pass


class Language(EnvExperiment):
    def build(self):
        for name in ("core", "core_dma", "core_cache", "ttl5", "ttl6"):
            self.setattr_device(name)
        self.seen = []
        self.changed = 1
        self.table = [1.5, 2.5]

    def note(self, *values, **named):
        self.seen.append((*values, *named.items()))

    def nested(self) -> TTuple([TBool, TInt64, TList(TList(TInt32)), TStr, TFloat, TRange32]):
        return True, np.int64(-(2**40)), [[1, 2], [], [3]], "µs", 0.25, range(1, 7, 2)

    def matrix(self) -> TArray(TFloat, 2):
        return np.arange(6.0).reshape(2, 3)

    def refuse(self) -> TInt32:
        raise Refused("from the host")

    @kernel
    def values(self):
        self.note(self.nested(), key=np.int64(7))
        self.note(self.matrix()[1][2], [(1, 2.0), (3, 4.0)], b"ab")
        self.changed = 42
        self.table[1] = -1.0

    @portable
    def arithmetic(self, x, big, small):
        powers = x**3 + x**0.5 + np.sin(x) + np.arctan2(x, 2.0) + np.exp(-x)
        return powers, float(big) / 3.0, big % small, -big // small, round(x * 3.0), np.int64(x * 1e12), x < 2.0

    @kernel
    def compute(self, x, big, small):
        return self.arithmetic(x, big, small)

    @kernel
    def late(self, depth):
        try:
            if depth:
                self.late(depth - 1)
            for turn in range(1000):
                self.changed = turn
                delay_mu(-10_000_000 if turn == 700 else 1000)
                self.ttl5.set_o(turn % 2 == 0)
        finally:
            self.note("finally", depth)

    @kernel
    def exceptions(self, scale):
        self.core.reset()
        kept = scale * 3.0
        try:
            self.late(2)
        except DMAError:
            self.note("wrong handler")
        except RTIOUnderflow:
            self.note("underflow", self.changed, kept)
        try:
            try:
                self.refuse()
            except Refused:
                self.note("refused")
                raise
        except:  # noqa: E722
            self.note("again")
        for _ in range(30):
            try:
                self.note(self.table[self.changed])
            except IndexError:
                kept += 1.0
        self.note(kept)

    @kernel
    def uncaught(self):
        try:
            self.refuse()
        finally:
            self.note("on the way out")

    @kernel
    def record(self):
        self.core_cache.put("row", [5, 6])
        with self.core_dma.record("pulse"):
            self.ttl6.pulse_mu(100)
            delay_mu(900)

    @kernel
    def play(self):
        row = self.core_cache.get("row")
        row[0] += 1
        try:
            self.core_cache.put("row", [0])
        except CacheError:
            self.note("busy row")
        try:
            self.core_dma.playback("other")
        except DMAError:
            self.note("no such sequence")
        self.core.break_realtime()
        start = now_mu()
        self.core_dma.playback("pulse")
        self.note(now_mu() - start)
        at_mu(start + 60_000_000_000)
        self.core.wait_until_mu(now_mu() - 5000)
        self.note(-5000 <= self.core.get_rtio_counter_mu() - now_mu() < -4000)

    @kernel
    def cached(self):
        self.note(self.core_cache.get("row"), len(self.core_cache.get("none")))

    def expect(self, *wanted):
        seen, self.seen = self.seen, []
        assert seen == list(wanted), seen

    def run(self):
        self.values()
        self.expect((self.nested(), ("key", 7)), (5.0, [(1, 2.0), (3, 4.0)], b"ab"))
        assert (self.changed, self.table) == (42, [1.5, -1.0])

        arguments = 1.7, np.int64(10**15 + 7), np.int64(-977)
        on_core, on_host = self.compute(*arguments), self.arithmetic(*arguments)
        assert math.isclose(on_core[0], on_host[0], rel_tol=1e-15), (on_core, on_host)
        assert on_core[1:] == on_host[1:], (on_core, on_host)

        self.exceptions(0.5)
        cleanups = [("finally", depth) for depth in range(3)]
        self.expect(*cleanups, ("underflow", 700, 1.5), ("refused",), ("again",), (31.5,))
        try:
            self.uncaught()
        except Refused as error:
            assert "self.refuse()" in str(error.artiq_core_exception), error.artiq_core_exception
            self.note(str(error))
        self.expect(("on the way out",), ("from the host",))

        self.record()
        self.play()
        self.cached()
        self.expect(("busy row",), ("no such sequence",), (1000,), (True,), ([6, 6], 0))
        print("all as on the host")

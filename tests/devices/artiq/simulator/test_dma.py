import pytest

from tests.devices.artiq.simulator.crates import device_db, fault_of, play

BURST = """
with self.core_dma.record("burst"):
    for i in range({count}):
        self.ttl0.pulse_mu({half})
        delay_mu({half})
handle = self.core_dma.get_handle("burst")
self.core.break_realtime()
"""


def test_a_recording_plays_at_the_cursor_and_moves_it_by_its_length():
    body = "self.ttl1.on()\nself.core_dma.playback_handle(handle)\nself.core_dma.playback('burst')\nself.ttl1.off()"
    played = play(BURST.format(count=2, half=40) + body, "ttl0", "ttl1")
    (start, _), (end, _) = played.levels("ttl1")
    assert list(played.rows("ttl0")["time_ns"] - start) == list(range(0, 320, 40))
    assert end - start == 320


def test_recording_plays_nothing_and_leaves_the_cursor_but_takes_time():
    body = "with self.core_dma.record('a'):\n    for i in range({}):\n        self.ttl0.pulse_mu(80)\nself.ttl1.on()"
    played = play(body.format(5), "ttl0", "ttl1")
    assert (played.levels("ttl0"), played.levels("ttl1")) == ([], [(0, 1)])
    assert "underflow" in fault_of(body.format(6), "ttl0", "ttl1").cause


@pytest.mark.parametrize("target", ["rv32g", "cortexa9"])
def test_dma_sustains_what_the_cpu_cannot(target):
    body = BURST.format(count=10_000, half=80) + "self.core_dma.playback_handle(handle)"
    times = play(body, "ttl0", devices=device_db(target)).rows("ttl0")["time_ns"]
    assert list(times - times[0]) == list(range(0, 1_600_000, 80))


def test_dma_can_underflow_too():
    body = BURST.format(count=10_000, half=8) + "self.core_dma.playback_handle(handle)"
    assert "underflow" in fault_of(body, "ttl0").cause


def test_recorded_events_collide_when_played():
    body = BURST.format(count=1, half=3) + "self.core_dma.playback_handle(handle)"
    assert "collision" in fault_of(body, "ttl0").cause


def test_recording_again_replaces_one_name_and_keeps_the_others():
    body = "".join(
        f"with self.core_dma.record('{name}'):\n    self.ttl0.pulse_mu({width})\n    delay_mu(8)\n"
        for name, width in [("a", 16), ("b", 32), ("c", 48), ("a", 64)]
    )
    body += "self.core.break_realtime()\n" + "".join(f"self.core_dma.playback('{name}')\n" for name in "abc")
    times = play(body, "ttl0").rows("ttl0")["time_ns"]
    assert list(times[1::2] - times[::2]) == [64, 32, 48]


def test_a_stale_handle_and_an_unknown_name_raise():
    stale = "with self.core_dma.record('other'):\n    pass\nself.core_dma.playback_handle(handle)"
    assert "DMAError: the handle is older" in fault_of(BURST.format(count=1, half=8) + stale).cause
    assert "DMAError: nothing is recorded" in fault_of("self.core_dma.playback('none')").cause


def test_a_recording_that_never_ends_is_refused():
    body = "with self.core_dma.record('a'):\n    while True:\n        self.ttl0.on()"
    assert "more than the 1048576 DMA events" in fault_of(body).cause

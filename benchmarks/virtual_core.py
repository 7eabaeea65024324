"""Output events a second on the virtual core device: `PYTHONPATH=. python benchmarks/virtual_core.py`.

The time runs from sending the kernel to having its whole trace, through the emulator and the RTIO model. Needs ld.lld.
"""

import contextlib
import time

from tests.devices.artiq.programs import TARGETS, Host, build, main, pulse_train

EVENTS = 2_000_000


def events_per_second(target: str, events: int) -> float:
    kernel = build(target, main("call void @train()", pulse_train(events, 1000)))
    with contextlib.closing(Host()) as host:
        started = time.perf_counter()
        flags = host.run(kernel)
        played = len(host.trace("pump"))
        elapsed = time.perf_counter() - started
    if flags or played != events:
        raise SystemExit(f"{target} played {played} of {events} events, with flags {flags}")
    return events / elapsed


if __name__ == "__main__":
    for target in TARGETS:
        events_per_second(target, 100)  # loads the model's machine code
        print(f"{target:9} {max(events_per_second(target, EVENTS) for _ in range(3)):>10,.0f} events/s")

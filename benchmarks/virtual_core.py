"""Output events a second on the virtual core device: `PYTHONPATH=. python benchmarks/virtual_core.py`.

The CPU time runs from sending the kernel to having its whole trace, through the emulator and the RTIO model.
One kernel gives its times in machine units, and one works out every delay from seconds. Needs ld.lld.
"""

import contextlib
import time

from tests.devices.artiq.programs import TARGETS, Host, build, delays_in_seconds, main, pulse_train

EVENTS = 1_000_000


def events_per_second(target: str, events: int, in_seconds: bool) -> float:
    kernel = build(
        target, main("call void @train()", delays_in_seconds(events) if in_seconds else pulse_train(events, 1000))
    )
    with contextlib.closing(Host()) as host:
        started = time.process_time()
        flags = host.run(kernel)
        played = len(host.trace("pump"))
        elapsed = time.process_time() - started
    if flags or played != events:
        raise SystemExit(f"{target} played {played} of {events} events, with flags {flags}")
    return events / elapsed


if __name__ == "__main__":
    for target in TARGETS:
        events_per_second(target, 100, True)  # loads the model's machine code
        mu, seconds = (max(events_per_second(target, EVENTS, each) for _ in range(2)) for each in (False, True))
        print(f"{target:9} {mu:>10,.0f} events/s in mu {seconds:>10,.0f} in seconds, {mu / seconds:.2f} times slower")

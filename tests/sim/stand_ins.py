"""Simulators that pose as `hardware`, note every step, and can be made to fail or to dawdle.

Run as a program, this is `qhil` with them in place. It logs their steps to `steps.log`.
"""

import os
import time
from pathlib import Path

from qhil.cli.app import main
from qhil.compile import planner
from qhil.runners import rig
from tests.support import BENCHES, KASLI

STEPS = ("connect", "upload", "arm", "start", "wait", "fetch")
_open_backend = rig.open_backend


class StandIn:
    def __init__(self, backend, name, before_step):
        self.backend, self._name, self._before_step = backend, name, before_step

    def __getattr__(self, step):
        if step in (*STEPS, "stand", "idle", "close"):
            self._before_step(self._name, step)
        return getattr(self.backend, step)


def posing(before_step):
    """In place of `rig.open_backend`. Nothing that it opens connects to anything."""

    def open_backend(scan, instrument, name):
        backend = _open_backend(scan, instrument, "sim" if name == "hardware" else name)
        return StandIn(backend, instrument.name, before_step)

    return open_backend


def loopback_bench(folder, name, address="127.0.0.2"):
    """An example bench whose instruments have loopback addresses, for their locks' sake."""
    (folder / "kasli.py").write_text(KASLI.read_text().replace("kasli.invalid", "127.0.0.3"))
    text = (BENCHES / f"{name}.yaml").read_text().replace("cluster.invalid", address)
    return text.replace("../../device_db/kasli.py", "kasli.py").replace("calibration: ", f"calibration: {BENCHES}/")


def log_and_dawdle(instrument, step):
    with Path("steps.log").open("a") as log:
        log.write(f"{instrument} {step}\n")
    time.sleep(float(os.environ.get(f"DAWDLE_{step.upper()}_S", 0)))


if __name__ == "__main__":
    rig.open_backend = posing(log_and_dawdle)
    planner.BATCH_NS = int(os.environ.get("BATCH_NS", planner.BATCH_NS))
    main()

"""Plays one batch of a kernel on real ARTIQ and on our simulator, and keeps what ARTIQ's drivers submitted.

`python -m tests.devices.artiq.recording BIN_OF_8 BIN_OF_9 [NAME ...]` records `traces/` again, for both versions. A
trace is kept with the kernel that it came from, so it stays true whatever the compiler goes on to emit.

An event is its distance from the one before, its RTIO channel, its address and its data. Where the kernel has read the
RTIO counter in between, the distance depends on assumed CPU costs, and is given as 0.
"""

import contextlib
import hashlib
import json
import sys
from dataclasses import asdict, replace
from pathlib import Path
from unittest import mock

import numpy as np

from qhil.artefacts.artiq import KernelProgram, WordMap
from qhil.artefacts.plan import Batch, Timing
from qhil.artefacts.trace import CLOSE
from qhil.compile.planner import compile_scan
from qhil.devices.artiq.driver.commands import major_version
from qhil.devices.artiq.driver.core_device import ArtiqDriver
from qhil.devices.artiq.driver.host import devices_behind
from qhil.devices.artiq.simulator.kernel import KernelSimulator
from qhil.devices.artiq.virtual import site
from qhil.devices.artiq.virtual.crate import LiveCrate, with_old_urukuls
from qhil.devices.cosimulator import Cosimulator
from qhil.model.wiring import CoreDevice
from qhil.runners.preparing import load
from qhil.support.errors import Location
from qhil.targets.artiq.device_db import read_device_db
from tests.support import EXAMPLES, KASLI

HERE = Path(__file__).parent
TRACES = HERE / "traces"
SERVO_OF_8 = HERE / "benches" / "servo_of_8.py"
KEPT_EVENTS = 150
"""From the start. The rest are kept as a digest."""
CORE = CoreDevice("kasli", Location("bench.yaml"), KASLI)


def experiments():
    """The examples, and ours for the cards and steps that those leave out, where they use a core device."""
    for path in sorted([*EXAMPLES, *(HERE / "experiments").glob("*.yaml")]):
        if any(isinstance(each, CoreDevice) for each in load(path).instruments):
            yield path


def batches(version):
    """The name and the batch of each kernel that this version of ARTIQ can run. Their SUServos differ."""
    found = {path.stem: last_batch(path) for path in experiments()}
    source = (HERE / "experiments" / "own_cards.kernel").read_text(encoding="utf-8")
    for name, database in (("own_cards", KASLI.with_name("kasli_servo.py")), ("own_cards_of_8", SERVO_OF_8)):
        program = KernelProgram(CORE.name, source, read_device_db(database), {})
        found[name] = Batch(0, (range(1),), range(1), Timing(0, 0), 0, {CORE.name: program})
    for name, batch in found.items():
        classes = {each["class"] for each in devices_behind(batch.programs[CORE.name]).values() if "class" in each}
        if "SUServo" not in classes or ("SharedDDS" in classes) == (version == 9):
            yield name, batch


def last_batch(path):
    """With its kernel alone."""
    batch = compile_scan(load(path)).batches[-1]
    (program,) = (each for each in batch.programs.values() if isinstance(each, KernelProgram))
    return replace(batch, programs={CORE.name: program})


class Readings:
    """Each input sees its own fixed sequence, which takes both arms of a threshold."""

    def __init__(self, sources):
        self.steps, self.seen = [source.reading_step for source in sources], [0] * len(sources)

    def respond(self, events, response):
        for row in np.flatnonzero(events["kind"] == CLOSE):
            source = events["source"][row]
            self.seen[source] += 1
            response.readings[row] = self.seen[source] * 7 % 23 * self.steps[source]


def _play(simulator):
    Cosimulator({CORE.name: simulator}).run([Readings(simulator.sources)])


def _events(parts, breaks):
    times, targets, data = np.concatenate(parts).T
    gaps = np.diff(times, prepend=0)
    gaps[[index for index in breaks if index < len(gaps)]] = 0
    return np.column_stack([gaps, targets >> 8, targets & 0xFF, data & 0xFFFF_FFFF])


def _results(data):
    return np.concatenate([np.zeros(0), *(np.nan_to_num(data[name].values, nan=-1).ravel() for name in sorted(data))])


def on_artiq(batch, folder):
    """The events and the results, with the indexes of the events that follow a reading of the counter."""
    parts, breaks = [], {0}

    class Tapped(LiveCrate):
        submitted = 0

        def submit(self, rows):
            taken = super().submit(rows)
            parts.append(rows[:taken, :3].copy())
            self.submitted += taken
            return taken

        def counter(self):
            breaks.add(self.submitted)
            return super().counter()

    core = replace(CORE, bin=Path(folder))
    driver = ArtiqDriver(core, site.VirtualSite(core))
    with mock.patch.object(site, "LiveCrate", Tapped), contextlib.closing(driver):
        driver.connect()
        driver.upload(batch)
        driver.arm()
        _play(driver.simulator())
        driver.wait()
        data = driver.fetch()
        driver.idle()
    return _events(parts, breaks), _results(data), sorted(breaks)


def _with_init_of_8(device_db):
    """The simulated drivers follow ARTIQ 9, unless an entry has this argument."""
    return device_db | {
        name: entry | {"arguments": entry["arguments"] | {"release": 8}}
        for name, entry in device_db.items()
        if isinstance(entry, dict) and entry.get("class") in ("Mirny", "CPLD")
    }


def on_simulator(batch, version, breaks):
    program, parts = batch.programs[CORE.name], []
    if version == 8:
        program = replace(program, device_db=_with_init_of_8(with_old_urukuls(program.device_db)))
    simulator = KernelSimulator(program, CORE, batch, raw_events=parts)
    _play(simulator)
    return _events(parts, set(breaks)), _results(simulator.data())


def digest(array):
    return hashlib.sha256(array.astype(array.dtype.newbyteorder("<")).tobytes()).hexdigest()


def version_in(folder):
    return major_version(replace(CORE, bin=Path(folder)))


def read_trace(path):
    """The batch, and what was recorded of it."""
    trace = json.loads(path.read_text(encoding="utf-8"))
    source = path.with_name(trace["kernel"]).read_text(encoding="utf-8")
    words = tuple(WordMap(**each | {"shape": tuple(each["shape"])}) for each in trace["words"])
    program = KernelProgram(CORE.name, source, trace["device_db"], trace["ports"], trace["words_per_shot"], words)
    box = (range(trace["points"]),)
    shots = range(trace["shots"])
    return Batch(trace["batch"], box, shots, Timing(0, 0), trace["duration_ns"], {CORE.name: program}), trace


def _servo_of(entry):
    return entry.get("arguments", {}).get("servo_device") if isinstance(entry, dict) else None


def record(name, batch, folder, version):
    program = batch.programs[CORE.name]
    events, results, breaks = on_artiq(batch, folder)
    aliases = [alias for alias, entry in program.device_db.items() if isinstance(entry, str)]
    behind = devices_behind(program)
    # A SUServo numbers its channels from the first that the database has.
    channels = [each for each, entry in program.device_db.items() if _servo_of(entry) in behind]
    trace = {
        "artiq": version,
        "kernel": f"{name}.kernel",
        "device_db": {each: program.device_db[each] for each in [*aliases, *behind, *channels]},
        "ports": program.ports,
        "words_per_shot": program.words_per_shot,
        "words": [asdict(each) for each in program.words],
        "batch": program.number_of(batch),
        "points": batch.points,
        "shots": len(batch.shots),
        "duration_ns": batch.duration_ns,
        "breaks": breaks,
        "first_events": events[:KEPT_EVENTS].tolist(),
        "events": len(events),
        "events_sha256": digest(events),
        "results_sha256": digest(results),
    }
    lines = (f"{json.dumps(key)}: {json.dumps(value, separators=(',', ':'))}" for key, value in trace.items())
    (TRACES / f"{name}.artiq{version}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
    (TRACES / trace["kernel"]).write_text(program.source, encoding="utf-8")
    print(f"{name}: {len(events):,} events on ARTIQ {version}")


if __name__ == "__main__":
    versions = {folder: version_in(folder) for folder in sys.argv[1:3]}
    if sorted(versions.values()) != [8, 9]:
        sys.exit("Name the folders of ARTIQ 8 and 9: their traces share each kernel.")
    for folder, version in versions.items():
        for name, batch in batches(version):
            if name in (sys.argv[3:] or [name]):
                record(name, batch, folder, version)

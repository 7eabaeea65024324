"""The code that runs beside a kernel in the lab's ARTIQ, and connects it to the driver.

It is a subclass appended to the kernel's source, so the kernel's lines keep their numbers. It takes integers: `GO`, a
batch's index, `END`, `PAUSE` or `LEAVE`. It sends JSON objects of one key:

    started   ARTIQ's version
    drivers   `clocks`, that of each DDS's driver, and `urukuls`, the CPLD revision of each Urukul's
    compiled  whether an idle kernel was found. No kernel is run unless the answer is `GO`
    earlier   the error flags that other kernels left. Ours, which changes outputs, is run if the answer is `GO` again
    found     a slot and a word; it takes the slot's first word in reply
    ready     the outputs stand, and the kernel wants a batch
    words     a list of integers
    ended     `flags` and `error`, each time that the kernel ends, and whether it starts `again`
    failed    an error outside the kernel

The kernel is compiled once. After `PAUSE`, and after an exception in a batch, it starts again at once on the same
connection, so no idle kernel runs in between. If the driver is gone, every answer is `END`.
"""

import ast
import json
from typing import Any

from qhil.artefacts.artiq import END, PAUSE, KernelProgram
from qhil.devices.artiq.driver.releases import dds_names
from qhil.targets.artiq.clocks import TUNING_BITS
from qhil.targets.artiq.devices import dds_clock

GO = 0
LEAVE = -3
"""This answer leaves the outputs standing, as `PAUSE` does, for a kernel of another source."""
CLASS_NAME = "QhilRun"
PREFIX = "qhil: "
"""This marks a message among whatever else ARTIQ and the device database print."""

_IMPORTS = """

import json as _json, logging as _logging, re as _re, sys as _sys, threading as _threading, time as _time
import artiq as _artiq, artiq.experiment as _experiment
"""

_VERSION_ONLY = """
class QhilRun(_experiment.EnvExperiment):
    def run(self):
        self._send(started=_artiq.__version__)
"""

_HOST = """

_OPAQUE = "<no JSON>"


def _plain(value):
    return value.tolist() if hasattr(value, "tolist") else _OPAQUE


class _Flags(_logging.Handler):
    text = None

    def emit(self, record):
        text, found, _ = record.getMessage().partition(" reported during kernel execution")
        if found:
            self.text = text


def _describe(error):
    text = _re.sub(r"\\x1b\\[[0-9;]*m", "", str(error)).strip()
    if type(error).__name__ == "DeviceError" and error.__cause__ is not None:
        text += f": {type(error.__cause__).__name__}: {error.__cause__}"
    core = getattr(error, "artiq_core_exception", None)
    own = [] if core is None else [core.exceptions[0][3:5]]
    for frame in [] if core is None else core.traceback:
        own += [place[:2] for place in [frame, *frame[5]]]
    lines = [line for file, line in own if file == _describe.__code__.co_filename]
    return {"type": type(error).__name__, "text": text, "lines": lines, "in_kernel": core is not None}


@_experiment.kernel
def _reset(core):
    core.reset()


class QhilRun(%(base)s):
    _found = {}
    _dds = None
    _has_idle_kernel = False

    def build(self):
        pass

    def first_found(self, slot, word) -> TInt32:
        if int(slot) not in self._found:
            self._send(found=[int(slot), int(word)])
            first = self._receive()
            self._found[int(slot)] = first if first >= 0 else int(word)
        return self._found[int(slot)]

    def next_batch(self) -> TInt32:
        self._send(ready=None)
        self._command = self._receive()
        self._played = self._played or self._command >= 0
        if self._command < 0 and self._played:
            _time.sleep(%(settle_s)g)
        return max(self._command, %(pause)d)

    @rpc(flags={"async"})
    def report(self, words):
        self._send(words=[int(word) for word in words])

    def run(self):
        self._send(started=_artiq.__version__)
        try:
            self._check_devices()
            clocks = {name: self._clock_hz(name, *rest) for name, rest in %(clocks)r.items()}
            super().build()
            urukuls = {name: getattr(self.get_device(name), "proto_rev", 8) for name in %(urukuls)r}
            self._send(drivers={"clocks": clocks, "urukuls": urukuls})
            core = self.get_device("core")
            asking = _threading.Thread(target=self._look_for_idle_kernel, args=[core], daemon=True)
            asking.start()
            run_kernel, run_reset = core.precompile(%(base)s.run, self), core.precompile(_reset, core)
            asking.join(%(management_s)g)
            self._send(compiled=self._has_idle_kernel)
            if self._receive() == %(go)d:
                self._serve(run_kernel, run_reset)
        except Exception as error:
            self._send(failed={**_describe(error), "dds": self._dds})

    def _clock_hz(self, name, bits, only_possible_hz):
        self._dds = name
        driver = self.get_device(name)
        is_silent = only_possible_hz and not hasattr(driver, "ftw_per_hz")  # a lab's own driver may be
        clock_hz = only_possible_hz if is_silent else 2**bits / float(driver.ftw_per_hz)
        self._dds = None
        return clock_hz

    def _look_for_idle_kernel(self, core):
        if not %(has_management)r:
            return
        try:
            from artiq.coredevice.comm_mgmt import CommMgmt

            management = CommMgmt(core.comm.host)
            try:
                self._has_idle_kernel = bool(management.config_read("idle_kernel"))
            finally:
                management.close()
        except UnicodeDecodeError:  # ARTIQ 8 reads it as text.
            self._has_idle_kernel = True
        except Exception:
            pass  # It has none, or will not say.

    def _check_devices(self):
        theirs = _json.loads(_json.dumps(self.get_device_db(), default=_plain, skipkeys=True))
        for name, ours in _json.loads(%(devices)r).items():
            entry = theirs.get(name)
            if isinstance(entry, dict):
                entry = {**entry.get("arguments", {}), "class": entry.get("class")}
                entry.pop("host", None)
                if isinstance(ours, dict):
                    entry.update({key: ours.get(key) for key, value in entry.items() if value == _OPAQUE})
            if entry != ours:
                raise LookupError(f"ARTIQ has {entry} for '{name}', and the kernel was compiled for {ours}")

    def _serve(self, run_kernel, run_reset):
        flags = _Flags()
        logger = _logging.getLogger("artiq.coredevice.comm_kernel")
        logger.setLevel(_logging.WARNING)
        logger.addHandler(flags)
        # The firmware has one word of error flags, which only the end of a host's kernel clears.
        run_reset()
        if %(settle_s)g:
            _time.sleep(%(settle_s)g)
            run_reset()
        self._send(earlier=flags.text)
        again = self._receive() == %(go)d
        while again:
            flags.text, error, self._command, self._played = None, None, %(end)d, False
            try:
                run_kernel()
            except Exception as raised:
                if not hasattr(raised, "artiq_core_exception"):
                    raise
                error = _describe(raised)
            again = self._played if error else self._command == %(pause)d
            self._send(ended={"flags": flags.text, "error": error, "again": again})
"""

_OVER_PIPES = """
    def _send(self, **message):
        try:
            print("\\n%(prefix)s" + _json.dumps(message), flush=True)
        except OSError:
            pass  # qhil is gone: the kernel goes on to the end of its batch, and so to idle.

    def _receive(self):
        return int(_sys.stdin.readline() or %(end)d)
"""

_OVER_DATASETS = """
    _sent = _received = 0

    def _send(self, **message):
        self.set_dataset(f"%(key)s.{self._sent}", _json.dumps(message), broadcast=True, archive=False)
        self._sent += 1

    def _receive(self):
        self._received += 1
        scheduler, deadline = self.get_device("scheduler"), _time.monotonic() + %(patience_s)d
        while _time.monotonic() < deadline and not scheduler.check_termination():
            serial, command = self.get_dataset("%(key)s.command", [0, 0], archive=False)
            if serial == self._received:
                return command
            _time.sleep(0.01)
        return %(end)d
"""

MASTER_PATIENCE_S = 300
"""A kernel holds a master's pipeline this long for a driver that has gone silent."""
SATELLITE_SETTLE_S = 0.5
"""The firmware asks its satellites for their dropped events every 0.2 s, so a kernel must not end at once."""
MANAGEMENT_PATIENCE_S = 2
"""After compiling, the core device has this long to say whether it has an idle kernel."""


def hosted_source(program: KernelProgram, dataset_key: str | None, has_management: bool) -> str:
    """Return the experiment file. It talks through a master's datasets under this key, or else through its pipes.

    With no kernel in the program, it only tells ARTIQ's version, and any version can load it.
    """
    link = _OVER_DATASETS if dataset_key else _OVER_PIPES
    fields = {"prefix": PREFIX, "key": dataset_key, "patience_s": MASTER_PATIENCE_S, "end": END, "pause": PAUSE}
    if not program.source:
        return _IMPORTS + (_VERSION_ONLY + link) % fields
    fields |= {"go": GO, "has_management": has_management, "management_s": MANAGEMENT_PATIENCE_S}
    return program.source + _IMPORTS + (_HOST + link) % (fields | _facts_of(program))


def _facts_of(program: KernelProgram) -> dict[str, Any]:
    base = next(node.name for node in ast.parse(program.source).body if isinstance(node, ast.ClassDef))
    # A master has a device database of its own, and a file may have changed since the run that is being resumed.
    devices = devices_behind(program)
    entries = {name: program.device_db[name] for name in sorted(devices)}
    clocks = {name: dds_clock(program.device_db, name) for name in dds_names(entries)}
    channels = (entry.get("channel") for entry in devices.values() if isinstance(entry, dict))
    has_satellite = any(isinstance(channel, int) and channel >> 16 for channel in channels)
    return {
        "base": base,
        "devices": json.dumps(devices),
        "urukuls": [name for name, each in entries.items() if isinstance(each, dict) and each.get("class") == "CPLD"],
        "clocks": {name: (TUNING_BITS[c.chip], None if c.is_ambiguous else float(c.hz)) for name, c in clocks.items()},
        "settle_s": SATELLITE_SETTLE_S if has_satellite else 0,
    }


def devices_behind(program: KernelProgram) -> dict[str, Any]:
    """Map a kernel's devices, and those that they are built from, to an alias's target or a class and arguments."""
    constants = (node.value for node in ast.walk(ast.parse(program.source)) if isinstance(node, ast.Constant))
    found: dict[str, Any] = {}
    waiting = sorted({value for value in constants if isinstance(value, str)})
    while waiting:
        name = waiting.pop()
        if name in found or (entry := program.device_db.get(name)) is None:
            continue
        if isinstance(entry, str):
            found[name] = entry
            waiting.append(entry)
        else:
            found[name] = {key: value for key, value in entry.get("arguments", {}).items() if key != "host"}
            found[name]["class"] = entry.get("actual_class", entry.get("class"))
            waiting += [part for key, part in found[name].items() if key.endswith(("_device", "_mirny")) and part]
            waiting += [part for key, parts in found[name].items() if key.endswith("_devices") for part in parts]
    return found

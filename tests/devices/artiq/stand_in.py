"""Stands in for `artiq_run` and `artiq_master`. It runs the host's part of an experiment, and only acts the kernel.

Called as `stand_in.py FOLDER run|master ARGUMENTS`. The folder's `faults.json` lists `[when, what]` pairs, which happen
once each: `when` is a batch's index or "compile". Every word of batch N is N + 1, and `SPOILT` if it dropped events.
The folder's `played` gets a line "stand" when a kernel starts, a batch's index when it is played, and "idle" when a
kernel is told to end so. Its `flags` is the firmware's error word. Its `version` replaces `VERSION`.
If the folder has a `setting`, a kernel that starts reads that number, and notes the one that it would put back.

If the folder has a `kernel.elf`, that is sent to a virtual core device instead. Its RPC 1 reports one word, and its
RPC 2 asks for the next batch.
"""

import json
import logging
import os
import runpy
import signal
import socket
import socketserver
import struct
import sys
import threading
import time
import types
from pathlib import Path

VERSION = "9.9999+stand-in"
SPOILT = 999
WORDS = 200
FAULTY_LINE = "delay_mu("
"""Exceptions are raised at the last line that has this."""
ANSWERING = threading.Lock()


class CompileError(Exception):
    pass


class RTIOUnderflow(Exception):
    pass


class RTIOOverflow(Exception):
    pass


class Core:
    """And every other device."""

    proto_rev = 9

    def __init__(self, folder, source):
        self.folder = folder
        self.line = max((n for n, line in enumerate(source.splitlines(), 1) if FAULTY_LINE in line), default=1)

    def __getattr__(self, name):
        return self

    def flag(self, text):
        (self.folder / "flags").write_text(text)

    def finish(self):
        if (flags := self.folder / "flags").exists():
            logger = logging.getLogger("artiq.coredevice.comm_kernel")
            logger.warning(f"{flags.read_text()} reported during kernel execution")
            flags.unlink()

    def reset(self):
        if self.fault("connect"):
            raise ConnectionRefusedError("Connection refused")
        self.finish()

    def fault(self, when):
        faults = json.loads((self.folder / "faults.json").read_text())
        found = next((fault for fault in faults if fault[0] == when), None)
        if found:
            faults.remove(found)
            (self.folder / "faults.json").write_text(json.dumps(faults))
        return found and found[1]

    def note(self, text):
        with (self.folder / "played").open("a") as file:
            print(text, file=file)

    def precompile(self, function, experiment):
        if experiment is self:
            return lambda: function(self)
        if self.fault("compile"):
            raise CompileError("\n\x1b[1mkernel.py:3: error: cannot unify float with int32\x1b[0m")
        if (self.folder / "kernel.elf").exists():
            return lambda: run_on_virtual_core(self.folder / "kernel.elf", experiment)
        return lambda: self.play(experiment)

    def play(self, experiment):
        if self.fault("start") == "refused":
            self.act("ValueError")
        self.note("stand")
        if (setting := self.folder / "setting").exists():
            self.note(f"at {experiment.first_found(0, int(setting.read_text()))}")
        dropped, known_at = None, 0
        try:
            while (index := experiment.next_batch()) >= 0:
                self.note(index)
                fault = self.fault(index)
                is_dropping = fault in ("collision(s)", "busy error(s)", "sequence error(s)")
                if is_dropping:
                    self.flag(fault)
                if fault == "on a satellite":
                    dropped, known_at = "collision(s)", time.monotonic() + 0.2
                word = SPOILT if is_dropping else index + 1
                experiment.report([word])
                self.act(fault)
                experiment.report([word] * WORDS)
            if index == -1:
                self.act(self.fault("end"))
                self.note("idle")
        finally:
            if dropped and time.monotonic() > known_at:
                self.flag(dropped)
            self.finish()

    def act(self, fault):
        if fault in ("RTIOUnderflow", "RTIOOverflow", "ValueError"):
            error = globals().get(fault, ValueError)("at 1234 mu")
            frames = [("kernel.py", self.line, 1, "run", None, [])]
            error.artiq_core_exception = types.SimpleNamespace(exceptions=[[0, "", [], "rtio.rs", 1]], traceback=frames)
            raise error
        if fault == "lost":
            raise ConnectionResetError("Core device connection closed unexpectedly")
        if fault == "slow":
            time.sleep(1.5)
        if fault == "hang":
            time.sleep(3600)
        if fault == "interrupt":
            with ANSWERING:  # so that it comes in the middle of a call to the master
                time.sleep(0.1)
                os.kill(os.getppid(), signal.SIGUSR1)
                time.sleep(0.1)
        if fault == "crash":
            print("Segmentation fault", flush=True)
            os._exit(139)


def option(name):
    return sys.argv[sys.argv.index(name) + 1]


def given_device_db():
    return runpy.run_path(option("--device-db"))["device_db"]


def run_on_virtual_core(elf, experiment):
    host = given_device_db()["core"]["arguments"]["host"]
    assert host.startswith("127.")
    with socket.create_connection((host, 1381)) as connection, connection.makefile("rb") as replies:
        blob = elf.read_bytes()
        connection.sendall(b"ARTIQ coredev\nZZZZ\5" + struct.pack("<I", len(blob)) + blob + b"ZZZZ\6")
        assert replies.read(6) == b"eZZZZ\5"
        while (header := replies.read(5)) == b"ZZZZ\x0a":
            if replies.read(5) == b"\1\1\0\0\0":
                experiment.report(struct.unpack("<xq6x", replies.read(15)))
            else:
                replies.read(6)
                connection.sendall(b"ZZZZ\7" + struct.pack("<Ici", 1, b"i", experiment.next_batch()))
        if header != b"ZZZZ\7":
            raise ConnectionResetError("the kernel did not finish")


def version(folder):
    return (folder / "version").read_text() if (folder / "version").exists() else VERSION


def dds(folder, arguments, cpld):
    input_hz = cpld["arguments"]["refclk"] / 4
    if version(folder).startswith("8"):
        pll_n = arguments.get("pll_n", 40)
    elif "pll_n" in arguments:
        raise TypeError("AD9910.__init__() got an unexpected keyword argument 'pll_n'")
    else:
        pll_n = round(1e9 / input_hz)
    if input_hz * pll_n > 1e9:
        raise RuntimeError(f"Failed to create device: {AssertionError()!r}")
    return types.SimpleNamespace(ftw_per_hz=2**32 / (input_hz * pll_n))


class Management:
    def __init__(self, host):
        self.folder = host.folder

    def config_read(self, key):
        return (self.folder / key).read_bytes()

    def close(self):
        pass


class EnvExperiment:
    def __init__(self, folder, source, datasets):
        self.folder, self.datasets, self.device = folder, datasets, Core(folder, source)

    def get_device(self, name):
        entry = self.get_device_db().get(name)
        if isinstance(entry, dict) and entry["class"] == "AD9910":
            return dds(self.folder, entry["arguments"], self.get_device_db()[entry["arguments"]["cpld_device"]])
        return types.SimpleNamespace(check_termination=lambda: False) if name == "scheduler" else self.device

    def setattr_device(self, name):
        setattr(self, name, self.device)

    def get_device_db(self):
        if (self.folder / "kernel.elf").exists():
            return given_device_db()
        return json.loads((self.folder / "device_db.json").read_text())

    def set_dataset(self, key, value, broadcast, archive):
        self.datasets[key] = value

    def get_dataset(self, key, default, archive):
        return self.datasets.get(key, default)


def provide(name, **contents):
    module = sys.modules[name] = types.ModuleType(name)
    module.__dict__.update(contents)


def run(folder, source, class_name, datasets):
    def keep(function=None, **flags):
        return function or keep

    provide("artiq.experiment", EnvExperiment=EnvExperiment, kernel=keep, rpc=keep, TInt32=int, TInt64=int, TList=repr)
    provide("artiq", __version__=version(folder), experiment=sys.modules["artiq.experiment"])
    if version(folder).startswith("10"):
        del sys.modules["artiq.experiment"].TInt32
    provide("artiq.coredevice")
    provide("artiq.coredevice.comm_mgmt", CommMgmt=Management)
    provide("artiq.coredevice.ad9910", PHASE_MODE_CONTINUOUS=0, PHASE_MODE_ABSOLUTE=1, PHASE_MODE_TRACKING=2)
    provide("numpy", int32=int, int64=int)
    for name in ("now_mu", "at_mu", "delay_mu"):
        setattr(sys.modules["artiq.experiment"], name, None)
    module = {}
    exec(compile(source, "kernel.py", "exec"), module)
    module[class_name](folder, source, datasets).run()


class Master(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Client)
        self.folder, self.datasets, self.runs = folder, {}, {}

    def submit(self, pipeline, experiment, priority, due, flush):
        arguments = self.folder, experiment["content"], experiment["class_name"], self.datasets
        rid = len(self.runs)
        self.runs[rid] = threading.Thread(target=run, args=arguments, daemon=True)
        self.runs[rid].start()
        return rid

    def check_pause(self, rid):
        if not (self.runs[rid] and self.runs[rid].is_alive()):
            raise KeyError(rid)

    def calls(self, target):
        if target == "schedule":
            return {"submit": self.submit, "check_pause": self.check_pause, "delete": self.delete}
        return {"get": self.datasets.__getitem__, "set": self.datasets.__setitem__, "delete": self.datasets.pop}

    def delete(self, rid):
        self.runs[rid] = None


class Client(socketserver.StreamRequestHandler):
    def handle(self):
        self.rfile.readline()
        offered = [] if version(self.server.folder).startswith("8") else ["pyon_v2"]
        self.wfile.write(json.dumps({"features": offered} if offered else {}).encode() + b"\n")
        target, *features = self.rfile.readline().decode().split()
        assert features == offered
        calls = self.server.calls(target)
        self.wfile.write(b"{}\n")
        for line in self.rfile:
            request = json.loads(line)
            try:
                reply = {"status": "ok", "ret": calls[request["name"]](*request["args"])}
            except KeyError:
                reply = {"status": "failed", "exception": {"class": "KeyError"}}
            with ANSWERING:
                (self.server.folder / "datasets.json").write_text(json.dumps(list(self.server.datasets)))
                self.wfile.write(json.dumps(reply).encode() + b"\n")


def main(folder, mode, *arguments):
    if mode == "master":
        master = Master(Path(folder))
        print(master.server_address[1], flush=True)
        master.serve_forever()
    elif "--version" in arguments:
        print(f"ARTIQ v{version(Path(folder))}")
    elif "ask.py" in arguments:
        print("takes pll_n:", "pre" in version(Path(folder)))
    elif "-o" in arguments:  # someone's own experiment
        if (Path(folder) / "kernel.elf").exists():
            run_on_virtual_core(Path(folder) / "kernel.elf", types.SimpleNamespace(report=lambda words: print(*words)))
            Path(option("-o")).write_text("datasets")
            Path(option("--dataset-db")).write_text("a simulated calibration")
    else:
        if not all(map(str.isidentifier, json.loads(Path(folder, "device_db.json").read_text()))):
            sys.exit("ValueError: only Python identifiers are allowed")
        print("a device database may print, even with no line end", end="")
        run(Path(folder), Path(arguments[-1]).read_text(encoding="utf-8"), arguments[-2], {})


if __name__ == "__main__":
    main(*sys.argv[1:])

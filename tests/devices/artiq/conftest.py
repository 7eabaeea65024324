import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from qhil.targets.artiq.device_db import read_device_db
from tests.devices.artiq import stand_in
from tests.support import KASLI


class StandIn:
    """A lab whose ARTIQ is `stand_in.py`. `bin` or `master` goes into the bench."""

    def __init__(self, folder, device_db):
        self.bin, self.master, self.process = folder, None, None
        self._command = [sys.executable, "-S", "-P", stand_in.__file__, str(folder)]
        folder.mkdir()
        (folder / "artiq_run").write_text(f'#!/bin/sh\nexec {shlex.join(self._command)} run "$@"\n')
        (folder / "artiq_run").chmod(0o755)
        (folder / "played").touch()
        self.wire(device_db)
        self.will()

    def start_master(self):
        self.process = subprocess.Popen([*self._command, "master"], stdout=subprocess.PIPE)
        self.master = f"127.0.0.1:{int(self.process.stdout.readline())}"

    def wire(self, device_db):
        (self.bin / "device_db.json").write_text(json.dumps(device_db))

    def will(self, *faults):
        (self.bin / "faults.json").write_text(json.dumps(faults))

    @property
    def played(self):
        return " ".join((self.bin / "played").read_text().split())

    def close(self):
        if self.process:
            self.process.kill()
            self.process.communicate()


@pytest.fixture(scope="session")
def device_db():
    return read_device_db(KASLI)


@pytest.fixture(params=["artiq_run", "artiq_master"])
def lab(request, tmp_path, device_db):
    lab = StandIn(tmp_path / "artiq", device_db)
    if request.param == "artiq_master":
        lab.start_master()
    yield lab
    lab.close()


@pytest.fixture(scope="session")
def artiq_bin():
    if not (folder := os.environ.get("QHIL_ARTIQ_BIN")):
        pytest.skip("QHIL_ARTIQ_BIN does not name the folder of an ARTIQ installation's artiq_run")
    return Path(folder)

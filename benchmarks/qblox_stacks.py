"""Installs other Qblox stacks, each in its own environment, and runs their scripts against the virtual Cluster."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from speed.environments import PEERS, Peer, UnavailableError, install

ROOT = Path(__file__).parents[1]
STACKS = {
    stack.name: stack
    for stack in (
        PEERS["qblox-scheduler"],
        Peer("quantify", ("quantify-scheduler==0.28.1",)),
        Peer("qibocal", ("qibocal==0.2.6", "qibolab==0.2.17", "qibolab-qblox==0.0.4")),
        PEERS["q1pulse"],
    )
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=STACKS, help="install this stack, and not all four")
    parser.add_argument("--folder", type=Path, default=ROOT / ".ci" / "cache" / "stacks", help="where they are kept")
    parser.add_argument("--newer-python", default="python3.12", help="q1pulse needs Python 3.12 or later")
    parser.add_argument("--install-only", action="store_true")
    options = parser.parse_args()
    for name in options.only or STACKS:
        try:
            install(STACKS[name], options.folder, options.newer_python)
        except UnavailableError as error:
            raise SystemExit(f"{name} {error}") from None
    if not options.install_only:
        tests = [sys.executable, "-m", "pytest", "-v", ROOT / "tests/devices/qblox/virtual/test_stacks.py"]
        raise SystemExit(subprocess.run(tests, env=os.environ | {"QHIL_STACKS": str(options.folder)}).returncode)

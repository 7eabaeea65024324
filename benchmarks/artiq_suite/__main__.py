"""ARTIQ's own hardware tests on the virtual core device: `python benchmarks/artiq_suite FOLDER [TEST...]`.

FOLDER holds the `artiq_run` of an ARTIQ that is installed already. A TEST is like `test_rtio.DMATest`.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
KNOWN_FAILURES = {
    "test_spi.SDTest.test": "it needs an SD card",
    "test_rtio.DMATest.test_dma_record_time": "it needs a real CPU to be faster than the bound that qhil charges",
    "test_rtio.DMATest.test_dma_playback_overhead": "it needs a real CPU to be faster than the bound that qhil charges",
    "test_rtio.DMATest.test_dma_playback_time": "it needs a real CPU to be faster than the bound that qhil charges",
    "test_performance.KernelOverheadTest.test_kernel_overhead": "it times this computer, and fails on a slow one",
}


def run_suite(artiq_run: str, tests: list[str]) -> dict[str, list[str]]:
    settings = os.environ | {"PATH": os.pathsep.join([str(Path(artiq_run).parent), *os.get_exec_path()])}
    serve = [sys.executable, "-m", "qhil", "core", str(HERE / "bench.yaml")]
    with (
        tempfile.TemporaryDirectory() as folder,
        Path(folder, "core.log").open("w+") as log,
        subprocess.Popen(serve, env=settings, stdout=subprocess.PIPE, stderr=log, text=True) as core,
    ):
        try:
            if device_db := core.stdout.readline().strip():
                settings |= {"ARTIQ_ROOT": str(Path(device_db).parent), "QHIL_SUITE_TESTS": " ".join(tests)}
                command = [artiq_run, "--device-db", device_db, str(HERE.absolute() / "inside_artiq.py")]
                subprocess.run(command, cwd=folder, env=settings, check=False)
            if core.poll() is not None or not Path(folder, "outcomes.json").exists():
                core.terminate()
                core.wait()
                log.seek(0)
                raise SystemExit(f"The suite did not run to its end. `qhil core` said:\n{log.read()[-3000:]}")
        finally:
            core.terminate()
        return json.loads(Path(folder, "outcomes.json").read_text())


def verdict(outcomes: dict[str, list[str]]) -> int:
    print(", ".join(f"{len(tests)} {kind}" for kind, tests in outcomes.items()))
    for test in outcomes["failed"]:
        print(f"{test}: {KNOWN_FAILURES.get(test, 'NOT EXPECTED TO FAIL')}")
    return int(not outcomes["passed"] or not set(outcomes["failed"]) <= set(KNOWN_FAILURES))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("tests", nargs="*")
    given = parser.parse_args()
    places = os.pathsep.join(str(given.folder.absolute() / inner) for inner in ("", "bin"))
    if not (found := shutil.which("artiq_run", path=places)):
        parser.error(f"there is no artiq_run in {given.folder}")
    sys.exit(verdict(run_suite(found, given.tests)))

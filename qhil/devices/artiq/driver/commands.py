"""Finds and starts the commands of the lab's ARTIQ."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from qhil.model.wiring import CoreDevice
from qhil.support.commands import OUT_OF_REACH
from qhil.support.errors import InputError, InstrumentError

_VERSION_TIMEOUT_S = 120
_ASKS_ABOUT_PLL_N = """\
import inspect
from artiq.coredevice.ad9910 import AD9910
print("takes pll_n:", "pll_n" in inspect.signature(AD9910).parameters, flush=True)
raise SystemExit
"""


def find_command(core: CoreDevice, name: str) -> str:
    if path := shutil.which(name, path=core.bin):
        return str(Path(path).absolute())
    where = f"in {core.bin}" if core.bin else "on the PATH"
    remedy = f"Set `bin` on '{core.name}' in the bench to the folder that has it. The `sim` runner needs no ARTIQ."
    raise InputError(f"ARTIQ's `{name}` is not {where}", remedy, core.location)


def environment(core: CoreDevice) -> dict[str, str]:
    """ARTIQ calls its linker by name, and it is usually installed beside ARTIQ's own commands."""
    folders = [str(core.bin.absolute())] if core.bin else []
    settings = {**os.environ, "PATH": os.pathsep.join([*folders, *os.get_exec_path()]), "PYTHONUNBUFFERED": "1"}
    if core.acts_as:  # A lab's own drivers may lie beside its database, where a master started there finds them.
        paths = [os.environ.get("PYTHONPATH"), str(core.device_db.parent.absolute())]
        settings["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    return settings


def major_version(core: CoreDevice) -> int:
    return int(_ask(core, ["--version"], r"ARTIQ v(\d+)", "version"))


def takes_pll_n(core: CoreDevice) -> bool:
    """This tells the pre-releases of ARTIQ 9 from the release, as both call themselves 9.0."""
    with tempfile.TemporaryDirectory(prefix="qhil-") as folder:
        Path(folder, "device_db.py").write_text("device_db = {}\n", encoding="utf-8")
        Path(folder, "ask.py").write_text(_ASKS_ABOUT_PLL_N, encoding="utf-8")
        return _ask(core, ["ask.py"], r"takes pll_n: (\w+)", "answer", folder) == "True"


def _ask(core: CoreDevice, arguments: list[str], pattern: str, wanted: str, folder: str | None = None) -> str:
    command, shown = [find_command(core, "artiq_run"), *arguments], f"`artiq_run {' '.join(arguments)}`"
    try:
        done = subprocess.run(
            command,
            cwd=folder,
            capture_output=True,
            text=True,
            errors="replace",
            env=environment(core),
            timeout=_VERSION_TIMEOUT_S,
            **OUT_OF_REACH,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise InstrumentError(f"{shown} failed: {error}", "Check the ARTIQ installation.") from None
    if not (found := re.search(pattern, done.stdout)):
        said = (done.stdout + done.stderr).strip().rpartition("\n")[2]
        raise InstrumentError(f"{shown} gave no {wanted}: {said}", "Check the ARTIQ installation.")
    return found[1]

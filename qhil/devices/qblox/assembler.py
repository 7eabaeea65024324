"""The assembler behind the dummy Cluster: Qblox's own where it starts, else qhil's parser."""

import os
import shlex
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

from qhil.devices.qblox.programs import SequenceError
from qhil.devices.qblox.simulator.faults import quote_line
from qhil.devices.qblox.simulator.parser import assemble
from qhil.support.errors import InputError, InstrumentError

SETTING = "QHIL_Q1_ASSEMBLER"
_TIMEOUT_S = 120
_BINARIES = {"win32": "q1asm_windows.exe", "darwin": "q1asm_macos"}


@dataclass(frozen=True)
class Assembler:
    description: str
    command: tuple[str, ...] | None
    """qhil's own parser has no command."""

    def refusal(self, text: str, isa: int) -> str | None:
        """Say why a program does not assemble, or return None if it does."""
        if self.command is not None:
            return _run(self.command, text)
        try:
            assemble(text, isa)
        except SequenceError as error:
            return f"{quote_line(text, error.line)}: {error.cause}"
        return None


def find_assembler() -> Assembler:
    return _find(os.environ.get(SETTING, "").strip())


@cache
def _find(setting: str) -> Assembler:
    if not setting:
        binary = f"qblox_instruments/assemblers/{_BINARIES.get(sys.platform, 'q1asm_linux')}"
        command: tuple[str, ...] = (str(distribution("qblox-instruments").locate_file(binary)),)
        if _why_unusable(command):
            return Assembler("qhil's parser (Qblox's assembler does not start on this system)", None)
        return Assembler("Qblox's assembler", command)
    remedy = "Give the command that starts Qblox's q1asm, with absolute paths, or unset it."
    try:
        command = tuple(shlex.split(setting, posix=os.name != "nt"))
    except ValueError as error:
        raise InputError(f"{SETTING} is not a command line: {error}", remedy) from None
    if reason := _why_unusable(command):
        raise InputError(f"the command in {SETTING} does not work: {reason}", remedy)
    return Assembler(f"Qblox's assembler (from {SETTING})", command)


def _why_unusable(command: tuple[str, ...]) -> str | None:
    try:
        return _run(command, "stop\n")
    except InstrumentError as error:
        return error.cause


def _run(command: tuple[str, ...], text: str) -> str | None:
    """The assembler runs in a folder of its own, as it writes beside its input."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "program.q1asm").write_text(text, encoding="utf-8")
        try:
            done = subprocess.run(
                [*command, "-o", "program", "program.q1asm"],
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
                errors="replace",
                timeout=_TIMEOUT_S,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise InstrumentError(f"the assembler did not run: {error}") from None
        if done.returncode == 0:
            return None if Path(folder, "program.hex").exists() else "it wrote no machine code"
    lines = done.stdout.strip().splitlines()
    errors = [line.strip() for line in lines if "error" in line.lower()]
    return "; ".join(errors[:3] or lines[-3:]) or f"exit code {done.returncode}"

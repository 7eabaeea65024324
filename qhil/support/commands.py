"""Prints and starts commands in the way of this operating system."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any

IS_WINDOWS = sys.platform == "win32"

OUT_OF_REACH: dict[str, Any] = {"start_new_session": True}
"""With these arguments of `Popen`, Ctrl-C and a closed terminal reach only qhil, which then ends the child."""

if sys.platform == "win32":
    # A closed console ends every process that is attached to it, so the child gets a hidden one of its own.
    OUT_OF_REACH = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW}


def command_line(*words: str | Path) -> str:
    """The result can be pasted into a POSIX shell or, on Windows, into cmd.exe and PowerShell."""
    return " ".join(_quoted(_not_an_option(word) if isinstance(word, Path) else word) for word in words)


def _not_an_option(path: Path) -> str:
    return f".{os.sep}{path}" if str(path).startswith("-") else str(path)


def _quoted(word: str) -> str:
    if IS_WINDOWS:
        # A backslash before the closing quote would escape it.
        return word if re.fullmatch(r"[\w.:/\\=+-]+", word) else '"' + re.sub(r"(\\+)$", r"\1\1", word) + '"'
    if word.isprintable():
        return shlex.quote(word)
    return "$'" + re.sub(rb"[^\w ./-]", lambda byte: b"\\x%02x" % ord(byte[0]), os.fsencode(word)).decode() + "'"

"""The process that executes a device database: `device_db_child.py DATABASE ANSWER`. It imports nothing of qhil."""

import json
import runpy
import sys
import traceback
from pathlib import Path
from typing import Any


def as_json(data: Any) -> Any:
    """Return plain data. What JSON cannot hold becomes its `repr`, which matters only if a channel uses it."""
    if isinstance(data, dict):
        return {str(key): as_json(entry) for key, entry in data.items()}
    if isinstance(data, list | tuple):
        return [as_json(entry) for entry in data]
    if data is None or isinstance(data, str | int | float):
        return data
    return as_json(data.tolist()) if hasattr(data, "tolist") else repr(data)


def describe(error: BaseException, path: Path) -> dict[str, Any]:
    """Describe the error, at the innermost line of the lab's own files."""
    if isinstance(error, SyntaxError) and error.filename:
        return {"error": f"SyntaxError: {error.msg}", "file": error.filename, "line": error.lineno or 0}
    file, line = str(path), 0
    for frame in traceback.extract_tb(error.__traceback__):
        source = Path(frame.filename)
        if source.is_relative_to(path.parent) and "site-packages" not in source.parts and frame.filename != __file__:
            file, line = frame.filename, frame.lineno or 0
    return {"error": f"{type(error).__name__}: {error}", "file": file, "line": line}


def execute(path: Path) -> dict[str, Any]:
    sys.path.insert(0, str(path.parent))
    try:
        names = runpy.run_path(str(path), run_name="device_db")
        if "device_db" not in names:
            return {"error": "it defines no `device_db`", "file": str(path), "line": 0}
        return {"device_db": as_json(names["device_db"])}
    except (Exception, SystemExit) as error:
        return describe(error, path)


if __name__ == "__main__":
    database, answer = map(Path, sys.argv[1:])
    answer.write_text(json.dumps(execute(database)), encoding="utf-8")

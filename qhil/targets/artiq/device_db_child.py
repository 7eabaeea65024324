"""The process that executes a device database: `device_db_child.py DATABASE ANSWER`.

Every compilation waits for it, so it imports nothing of qhil, and little else.
"""

import json
import os
import runpy
import sys


def as_json(data: object) -> object:
    """Return plain data. What JSON cannot hold becomes its `repr`, which matters only if a channel uses it."""
    if isinstance(data, dict):
        return {str(key): as_json(entry) for key, entry in data.items()}
    if isinstance(data, list | tuple):
        return [as_json(entry) for entry in data]
    if data is None or isinstance(data, str | int | float):
        return data
    return as_json(data.tolist()) if hasattr(data, "tolist") else repr(data)


def describe(error: BaseException, path: str) -> dict[str, object]:
    """Describe the error, at the innermost line of the lab's own files."""
    import traceback
    from pathlib import Path

    if isinstance(error, SyntaxError) and error.filename:
        return {"error": f"SyntaxError: {error.msg}", "file": error.filename, "line": error.lineno or 0}
    file, line = path, 0
    for frame in traceback.extract_tb(error.__traceback__):
        source = Path(frame.filename)
        if (
            source.is_relative_to(Path(path).parent)
            and "site-packages" not in source.parts
            and frame.filename != __file__
        ):
            file, line = frame.filename, frame.lineno or 0
    return {"error": f"{type(error).__name__}: {error}", "file": file, "line": line}


def execute(path: str) -> dict[str, object]:
    sys.path.insert(0, os.path.dirname(path))  # noqa: PTH120
    try:
        names = runpy.run_path(path, run_name="device_db")
        if "device_db" not in names:
            return {"error": "it defines no `device_db`", "file": path, "line": 0}
        return {"device_db": as_json(names["device_db"])}
    except (Exception, SystemExit) as error:
        return describe(error, path)


if __name__ == "__main__":
    database, answer = sys.argv[1:]
    outcome = json.dumps(execute(database))
    with open(answer, "w", encoding="utf-8") as file:  # noqa: PTH123
        file.write(outcome)

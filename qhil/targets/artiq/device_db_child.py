"""The process that executes a device database: `device_db_child.py DATABASE ANSWER`.

Every compilation waits for it, so it imports nothing of qhil. `json` and `runpy` would double its time.
"""
# ruff: noqa: PTH118, PTH120, PTH123

import marshal
import os
import sys
from types import ModuleType


def as_json(data: object) -> object:
    """Return plain data. What JSON cannot hold becomes its `repr`, which matters only if a channel uses it."""
    if isinstance(data, dict):
        return {as_json(str(key)): as_json(entry) for key, entry in data.items()}
    if isinstance(data, list | tuple):
        return [as_json(entry) for entry in data]
    if data is None or isinstance(data, bool):
        return data
    for kind, plain in ((str, str.__str__), (int, int.__int__), (float, float.__float__)):
        if isinstance(data, kind):  # It may be of a subclass, as an enum's member is.
            return plain(data)  # type: ignore[arg-type]
    return as_json(data.tolist()) if hasattr(data, "tolist") else repr(data)


def describe(error: BaseException, path: str) -> dict[str, object]:
    """Describe the error, at the innermost line of the lab's own files. Those would come first in an import."""
    if isinstance(error, SyntaxError) and error.filename:
        return {"error": f"SyntaxError: {error.msg}", "file": error.filename, "line": error.lineno or 0}
    file, line, call, folder = path, 0, error.__traceback__, os.path.join(os.path.dirname(path), "")
    while call is not None:
        source = call.tb_frame.f_code.co_filename
        if source.startswith(folder) and "site-packages" not in source and source != __file__:
            file, line = source, call.tb_lineno or 0
        call = call.tb_next
    return {"error": f"{type(error).__name__}: {error}", "file": file, "line": line}


def execute(path: str) -> dict[str, object]:
    sys.path.insert(0, os.path.dirname(path))
    try:
        module = sys.modules["device_db"] = ModuleType("device_db")
        module.__file__, names = path, vars(module)
        sys.argv[0] = path
        with open(path, "rb") as file:
            exec(compile(file.read(), path, "exec"), names)
        if "device_db" not in names:
            return {"error": "it defines no `device_db`", "file": path, "line": 0}
        return {"device_db": as_json(names["device_db"])}
    except (Exception, SystemExit) as error:
        return describe(error, path)


if __name__ == "__main__":
    database, answer = sys.argv[1:]
    outcome = marshal.dumps(execute(database))
    with open(answer, "wb") as file:
        file.write(outcome)

"""Runs the RUN lines of every .mlir and .yaml file below this folder, in this process. They take one of three forms:

    // RUN: qhil opt %s ARGUMENTS | filecheck %s [OPTIONS]
    // RUN: not qhil opt %s ARGUMENTS 2>&1 | filecheck %s [OPTIONS]
    # RUN: qhil compile %s -o %t --emit-ir && cat %t/ir/PATTERN | filecheck %s [OPTIONS]

The second expects exit code 2, and checks the message. The third is for a stage that needs a bench, and so starts from
an experiment. `%s` is the file, `%S` its folder, and `%t` an empty folder.
"""

import re
import shlex
from pathlib import Path

import pytest
from filecheck.matcher import Matcher
from filecheck.options import parse_argv_options

from qhil.cli.app import main

FOLDER = Path(__file__).parent
RUNS = [
    pytest.param(path, command, id=f"{path.relative_to(FOLDER)}:{number}")
    for path in sorted([*FOLDER.rglob("*.mlir"), *FOLDER.rglob("*.yaml")])
    for number, command in enumerate(
        re.findall(r"^(?://|#) RUN: (.*)$", path.read_text(encoding="utf-8"), re.MULTILINE)
    )
]


@pytest.mark.parametrize(("path", "command"), RUNS)
def test_run_line(path, command, tmp_path, capsys):
    places = {"%s": path, "%S": path.parent, "%t": tmp_path}
    words = [re.sub("%[sSt]", lambda match: str(places[match[0]]), word) for word in shlex.split(command)]
    tool, check = words[: words.index("|")], words[words.index("|") + 1 :]
    tool, pattern = (tool[:-3], Path(tool[-1])) if "&&" in tool else (tool, None)
    with pytest.raises(SystemExit) as ended:
        main([word for word in tool if word not in ("not", "2>&1")][1:])
    printed = capsys.readouterr()
    assert ended.value.code == (2 if tool[0] == "not" else 0), printed.err

    output = tmp_path / "output"
    text = printed.out + (printed.err if "2>&1" in tool else "")
    if pattern is not None:
        text = "".join(file.read_text(encoding="utf-8") for file in sorted(pattern.parent.glob(pattern.name)))
    output.write_text(text, encoding="utf-8")
    assert Matcher.from_opts(parse_argv_options([*check, "--input-file", str(output)])).run() == 0

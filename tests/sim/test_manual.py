"""The manual's examples, page by page, each in a fresh copy of the example folders.

A block with `title=FILE` is saved as that file. One marked `run` is run: Python as it is, and a shell's lines that
call `qhil`, `pytest`, `cd` or `cp -r`. Each must exit with 0, or with the code in a comment `# exit N`.
"""

import json
import os
import re
import shlex
import shutil
from pathlib import Path

import pytest
import typer

from qhil.cli.commands import app
from qhil.cli.schema import Kind, schema_text
from qhil.model import limits
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(\w+) (run|title=\S+)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def page_name(page):
    return page.relative_to(ROOT).as_posix()


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=page_name)
def test_examples(page, qhil, run_pytest):
    for folder in ("configs", "device_db"):
        shutil.copytree(ROOT / folder, folder)
    for language, use, text in BLOCK.findall(page.read_text()):
        if use != "run":
            Path(use.removeprefix("title=")).write_text(text)
        elif language == "python":
            exec(compile(text, page.name, "exec"), {})
        for line in text.splitlines() if (language, use) == ("sh", "run") else ():
            command, *arguments = shlex.split(line, comments=True)
            code = int((re.findall(r"# exit (\d+)", line) or [0])[0])
            if command == "qhil":
                finished = qhil(*arguments)
                assert finished.code == code, f"{line}\n{finished.out}{finished.err}"
            elif command == "pytest":
                assert run_pytest(*arguments).ret == code, line
            else:
                {"cd": os.chdir, "cp": lambda flag, *paths: shutil.copytree(*paths)}[command](*arguments)


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", page.read_text()):
        linked = page.parent / (target or page.name)
        assert linked.exists(), target
        headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_every_page_is_in_the_index():
    docs = ROOT / "docs"
    index = (docs / "README.md").read_text()
    assert [page.name for page in docs.glob("*/*.md") if f"({page.relative_to(docs).as_posix()})" not in index] == []


def test_every_option_is_in_the_manual():
    commands = typer.main.get_command(app).commands
    options = [(name, each.opts) for name, command in commands.items() for each in command.params]
    manual = "\n".join(page.read_text() for page in PAGES)
    flags = set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", manual))
    assert [(name, forms) for name, forms in options if forms[0].startswith("-") and flags.isdisjoint(forms)] == []


def test_every_key_is_in_the_manual():
    manual = "\n".join(page.read_text() for page in PAGES)
    schemas = [json.loads(schema_text(kind)) for kind in Kind]
    keys = {
        key for schema in schemas for each in [schema, *schema["$defs"].values()] for key in each.get("properties", ())
    }
    assert sorted(key for key in keys if f"`{key}`" not in manual and f"{key}:" not in manual) == []


def test_every_limit_is_in_the_manual():
    page = (ROOT / "docs" / "reference" / "limits.md").read_text()
    numbers = {name: value for name, value in vars(limits).items() if name.startswith("MAX_")}
    numbers["MAX_SHOT_NS"] //= 10**9
    assert [name for name, value in numbers.items() if f" {value:,}" not in page] == []

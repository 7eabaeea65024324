"""The parts that every report is made of. A page needs no network and runs no script."""

from __future__ import annotations

import base64
from collections.abc import Iterable, Sequence
from contextlib import suppress
from html import escape
from pathlib import Path

from qhil.support.errors import InputError
from qhil.support.writing import write_whole, writing_to

_HEAD = """<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="generator" content="qhil {kind}">
"""
_STYLE = """
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1f2328; background: #fff; max-width: 72rem; margin: auto; padding: 1rem 1.5rem }
h1 { font-size: 1.6rem } h2 { font-size: 1.2rem; margin-top: 2rem; border-bottom: 1px solid #d0d7de }
body { overflow-wrap: break-word }
table { border-collapse: collapse; margin: .6rem 0; display: block; overflow-x: auto }
th, td { text-align: left; vertical-align: top; padding: .2rem 1.4rem .2rem 0; border-bottom: 1px solid #eaeef2 }
.long { overflow-wrap: anywhere; min-width: 8rem }
pre { white-space: pre-wrap; background: #f6f8fa; padding: .8rem; overflow: auto; max-height: 36rem; font-size: 13px }
summary { cursor: pointer; padding: .15rem 0 } img { max-width: 100% }
.plots { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(28rem, 100%), 1fr)); gap: 1.2rem; align-items: start }
.simulated { background: #fef3c7; border: 1px solid #b45309; padding: .6rem 1rem }
.passed { color: #1a7f37; font-weight: 600 } .failed { color: #cf222e; font-weight: 600 }
</style>
"""  # noqa: E501
SIMULATED = '<p class="simulated"><b>Simulated data.</b> No instrument measured it.</p>'
_MOST_ROWS = 256
_LONGEST_WORD = 20


def head(kind: str) -> str:
    return _HEAD.format(kind=kind)


def check_page_path(path: Path, kind: str = "report") -> None:
    """A page replaces nothing but an earlier one of its kind."""
    with writing_to(path, "Name another file."), suppress(FileNotFoundError), path.open("rb") as file:
        if file.read(len(head(kind))) not in (head(kind).encode(), b""):
            raise InputError(f"{path} exists, and is not a qhil {kind}", "Name another file.")


def write_page(path: Path, parts: Iterable[str]) -> None:
    check_page_path(path)
    page = "\n".join(parts).encode(errors="backslashreplace")
    with writing_to(path, "Name another file."):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole({path: page})


def opening(title: str) -> str:
    return f"{head('report')}<title>{escape(title)}</title>{_STYLE}</head><body>"


def marked(status: str, is_good: bool = False) -> str:
    return f'<span class="{"passed" if is_good or status == "passed" else "failed"}">{escape(status)}</span>'


def cells(values: Iterable[object], tag: str = "td") -> str:
    texts = (str(value).lower() if isinstance(value, bool) else str(value) for value in values)
    return "".join(f"<{tag}{breakable(text)}>{escape(text)}</{tag}>" for text in texts)


def breakable(text: str) -> str:
    """Give a cell's attribute that lets it break a long word, which would push the rest of its table out of sight."""
    return ' class="long"' if max(map(len, text.split()), default=0) > _LONGEST_WORD else ""


def table(heads: Sequence[str], rows: Iterable[Iterable[object]], most: int = _MOST_ROWS) -> str:
    lines = [f"<tr>{cells(row)}</tr>" for row in rows]
    more = f"<p>{len(lines) - most:,} more rows are left out.</p>" if len(lines) > most else ""
    return f"<table><tr>{cells(heads, 'th')}</tr>{''.join(lines[:most])}</table>{more}" if lines else ""


def image(picture: bytes, description: str, attributes: str = "") -> str:
    source = f"data:image/png;base64,{base64.b64encode(picture).decode()}"
    return f'<img alt="{escape(description)}"{attributes} src="{source}">'

"""Reads a kernel's long lists of integers directly, as Python's parser needs 1 kB and 5 us for each item."""

import json
import re

from qhil.devices.artiq.simulator.interpreter.code import Type
from qhil.devices.artiq.simulator.interpreter.constants import Table

_LONG_LIST = re.compile(r"\[[-0-9,int() \n]{200,}+\]")
_WIDE_ITEMS = re.compile(r"\[(?:[ \n]*+int64\(-?[0-9]++\)[ \n]*+(?:,|(?=\])))++[ \n]*+\]")


def lift_tables(source: str) -> tuple[str, dict[str, Table]]:
    """Put a name in place of each long list before the class, moving no line. Return that source and the lists."""
    tables: dict[str, Table] = {}

    def lift(match: re.Match[str]) -> str:
        if (table := _read(match[0])) is None:
            return match[0]
        name = f"_table_at_{match.start()}"
        tables[name] = table
        return f"({name}" + "\n" * match[0].count("\n") + ")"

    constants, keyword, rest = source.partition("\nclass ")
    return _LONG_LIST.sub(lift, constants) + keyword + rest, tables


def _read(text: str) -> Table | None:
    """Return None for anything unusual, which is then read, or refused, in the ordinary way."""
    wide = _WIDE_ITEMS.fullmatch(text) is not None
    bare = text.replace("int64(", "").replace(")", "") if wide else text
    try:
        items = json.loads(bare[:-1].rstrip().removesuffix(",") + "]")
    except ValueError:
        return None
    if not items or (largest := max(max(items), ~min(items))) >= 2**63:
        return None
    return Table(items, Type.INT64 if wide or largest >= 2**31 else Type.INT32)

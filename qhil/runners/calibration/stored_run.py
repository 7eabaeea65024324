"""Loads a run again from the inputs in its result file, with some of them replaced."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from qhil.model.resolve.loading import LoadedBench, reload_bench, reload_scan
from qhil.model.scan import Scan
from qhil.model.yaml_text import parse_yaml
from qhil.results.result import Result
from qhil.runners.preparing import read_circuit

Entries = dict[tuple[str, ...], Any]
"""These are a calibration's values, each by the keys that lead to it."""


@dataclass(frozen=True)
class StoredRun:
    scan: Scan
    device_dbs: Mapping[str, Mapping[str, Any]]
    simulated: bool

    @staticmethod
    def of(scan: Scan, result: Result) -> StoredRun:
        with result._reading() as file:
            return StoredRun(scan, file.document("device_dbs"), result.simulated)

    def scan_with(self, texts: Mapping[str, str]) -> Scan:
        return reload_scan(self.scan.request, {**self.scan.inputs, **texts}, read_circuit, self.device_dbs)

    def bench_with(self, texts: Mapping[str, str]) -> LoadedBench:
        return reload_bench(self.scan.request, {**self.scan.inputs, **texts})


def entries_of(text: str, name: str) -> Entries:
    def entries(data: Any, keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
        if isinstance(data, dict):
            for key, value in data.items():
                yield from entries(value, (*keys, key))
        else:
            yield keys, data

    return dict(entries(parse_yaml(text, name) or {}, ()))

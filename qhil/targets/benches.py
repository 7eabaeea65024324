"""Loads a bench with the facts that the model cannot look up for itself."""

from pathlib import Path

from qhil.model.resolve.loading import LoadedBench, load_bench
from qhil.model.spec.bench import Bench
from qhil.model.spec.files import Files
from qhil.model.wiring import FullScale, Instrument
from qhil.targets.outputs import target_of


def fresh_files() -> Files:
    """Return the reader of a new run's inputs, with which volts can stand for amplitudes."""
    return Files(find_full_scale=_full_scale)


def read_bench(bench: Bench | str | Path) -> LoadedBench:
    return load_bench(bench, fresh_files())


def _full_scale(instrument: Instrument, port: str) -> FullScale | None:
    return target_of(instrument).full_scale(instrument, port)

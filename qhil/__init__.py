"""Hardware-in-the-loop harness for quantum control. The names here are the public API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from qhil.api import analyse, calibrate, check, resume, resume_tune_up, run, show, tune, undo
    from qhil.results.result import Result, open_result
    from qhil.results.sheet import Sheet
    from qhil.results.tune_up import TuneUp, open_tune_up
    from qhil.steps import Bench, Experiment, load
    from qhil.support.errors import BenchBusyError, InputError, InstrumentError, QhilError

__all__ = [
    "Bench",
    "BenchBusyError",
    "Experiment",
    "InputError",
    "InstrumentError",
    "QhilError",
    "Result",
    "Sheet",
    "TuneUp",
    "analyse",
    "calibrate",
    "check",
    "load",
    "open_result",
    "open_tune_up",
    "resume",
    "resume_tune_up",
    "run",
    "show",
    "tune",
    "undo",
]

# Loaded on first use, so that the command line and the pytest plugin start quickly.
_MODULES = {
    "api": ("analyse", "calibrate", "check", "resume", "resume_tune_up", "run", "show", "tune", "undo"),
    "results.sheet": ("Sheet",),
    "model.spec.bench": ("Bench",),
    "support.errors": ("BenchBusyError", "InputError", "InstrumentError", "QhilError"),
    "model.spec.experiment": ("Experiment",),
    "model.resolve.loading": ("load",),
    "results.result": ("Result", "open_result"),
    "results.tune_up": ("TuneUp", "open_tune_up"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(f"qhil.{module}"), name)
        raise AttributeError(f"module 'qhil' has no attribute '{name}'")

    def __dir__() -> list[str]:
        return __all__

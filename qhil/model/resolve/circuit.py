"""How the loader hands an experiment's `circuit:` to the compiler, which the model may not import."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from qhil.model.analysis import Cast, Register
from qhil.model.circuit import CircuitRecord
from qhil.model.quantities.scope import Scope
from qhil.model.resolve.calibration import Calibration
from qhil.model.resolve.shot.steps import StepResolver
from qhil.model.spec.bench import Bench
from qhil.model.spec.experiment import Experiment
from qhil.model.spec.files import Files
from qhil.model.steps import Steps
from qhil.model.wiring import Wiring
from qhil.support.errors import Location


@dataclass(frozen=True)
class CircuitRequest:
    path: Path
    location: Location
    """The experiment names the circuit here."""
    bench: Bench
    bench_folder: Path
    wiring: Wiring
    calibration: Calibration
    scope: Scope
    """`scope.field` reads a param or an axis, and marks the axis as used."""
    resolver: StepResolver
    """This turns calibrated pulses and written steps into resolved ones."""
    files: Files
    experiment: Experiment = field(default_factory=Experiment)


@dataclass(frozen=True)
class CircuitShot:
    steps: Steps
    derived: Mapping[str, str] = field(default_factory=dict)
    """These are further results, as `derive` would give them."""
    registers: tuple[Register, ...] = ()
    casts: tuple[Cast, ...] = ()
    record: CircuitRecord | None = None
    computed: Mapping[str, str] = field(default_factory=dict)
    """These are further values, as `compute` would give them."""
    keeps_shots: bool = False


CircuitReader = Callable[[CircuitRequest], CircuitShot]

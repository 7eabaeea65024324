"""A function for each step, and for each other part of an experiment. They take the YAML's keys.

`steps.pyi` lists them with their types, for editors and type checkers.
"""

from qhil.model.quantities.from_python import Symbol
from qhil.model.resolve.loading import load
from qhil.model.spec.bench import Bench
from qhil.model.spec.builders import builders as _builders
from qhil.model.spec.experiment import Experiment
from qhil.model.spec.sequence import Step

_FUNCTIONS = {builder.name: builder.function() for builder in _builders()}
globals().update(_FUNCTIONS)

__all__ = ["Bench", "Experiment", "Step", "Symbol", "load", *_FUNCTIONS]

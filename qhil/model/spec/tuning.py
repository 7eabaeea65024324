"""A tune-up's plan as it is written. `docs/reference/tuning.md` says what each key means at more length."""

from __future__ import annotations

from pydantic import Field

from qhil.model.spec.document import Document
from qhil.model.spec.experiment import Target
from qhil.model.spec.schema import Abbreviated, Expression, Name


class PlanStep(Abbreviated):
    """A step of a plan runs one routine. A bare name is short for `{run: NAME}`."""

    run: Name
    """This is a routine of qhil's, such as `transmon/rabi`, or an experiment's file, relative to the plan."""
    name: Name | None = None
    """The report and the result files call the step this. The default is the routine's name."""
    for_: Name | None = Field(None, alias="for")
    """This names a group of `targets`. The default is the first."""
    set: dict[Name, Expression] = Field(default_factory=dict)
    """These replace the routine's params or its `shots`."""
    retry: tuple[dict[Name, Expression], ...] = ()
    """The targets that fail are tried again with each of these in turn, laid over `set`."""
    required: bool = True
    """With `false`, a target that fails this step is not set aside."""

    shorthand_key = "run"


class TuningPlan(Document):
    """A plan lists the routines of a tune-up, in order."""

    bench: Name
    """This is the bench file, relative to this file. It replaces each routine's own."""
    targets: dict[Name, tuple[Target, ...]]
    """Each group is a list of names, or of records of names, as under `for_each`."""
    set: dict[Name, Expression] = Field(default_factory=dict)
    """Each of these goes to every routine that has such a param."""
    steps: tuple[PlanStep, ...]

"""What makes a batch's data untrustworthy: a sequencer's flags, the Cluster's own, and a wrong count of triggers."""

from typing import Any

from qhil.artefacts.faults import UnderflowError
from qhil.artefacts.qblox import ClusterProgram
from qhil.devices.qblox.routing import Routing
from qhil.support.errors import InstrumentError

_ROUTINE = ("ACQ_BINNING_DONE", "ACQ_SCOPE_DONE", "ACQ_SCOPE_OVERWRITTEN")


class ForcedStopError(UnderflowError):
    """A healthy sequencer was stopped unasked. Clusters are known to do so now and then, so the batch is retaken."""


class SystemStatus:
    """Flags that had been resolved before the run are recorded. Any other makes a batch untrustworthy."""

    def __init__(self, name: str, status: Any) -> None:
        self._name = name
        self._known = _system_flags(status)
        self.description = " ".join([status.status.name, *sorted(self._known)])

    def check(self, status: Any) -> None:
        flags, is_healthy = _system_flags(status), status.status.name in ("OKAY", "RESOLVED")
        if not is_healthy or flags - self._known:
            listed = ", ".join(sorted(flags - self._known or flags)) or "no flag"
            raise InstrumentError(
                f"{self._name} has the system status {status.status.name}, with {listed}",
                "The batch is discarded. Check what the flag names, such as the reference clock or the input power.",
            )
        self._known = flags


def _system_flags(status: Any) -> set[str]:
    slots = status.slot_flags._asdict()
    return {flag.name for flag in status.flags} | {f"{slot}:{flag.name}" for slot in slots for flag in slots[slot]}


def check_status(routing: Routing, status: Any) -> None:
    """Take a `SequencerStatus`. Every flag that is not routine is a fault, whichever list the firmware puts it in."""
    routine = _ROUTINE if routing.has_scope else (*_ROUTINE, "ACQ_SCOPE_OUT_OF_RANGE")
    others = [flag for flag in (*status.warn_flags, *status.info_flags) if not flag.name.startswith(routine)]
    reasons = [f"{flag.name} ({flag.value})" for flag in (*status.err_flags, *others)]
    if status.exit_code and status.state.name == "STOPPED":
        reasons.append(f"exit code {status.exit_code}")
    if status.status.name == "ERROR" and not reasons:
        reasons.append(f"an error: {status.log}")
    if reasons:
        is_only_stopped = status.status.name == "OKAY" and all(each.startswith("FORCED_STOP") for each in reasons)
        kind = ForcedStopError if is_only_stopped and not status.err_flags else InstrumentError
        raise kind(f"{routing.name} reports {', '.join(reasons)}", "This batch's data is discarded.")


def check_triggers(program: ClusterProgram, counted: int) -> None:
    if counted != program.triggers and not program.awaited:
        raise InstrumentError(
            f"{program.instrument} counted {counted:,} triggers, and this batch sends {program.triggers:,}",
            "The batch is discarded, as its points may have shifted. Check the link's cable, levels and termination.",
        )

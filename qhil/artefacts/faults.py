"""What a simulator finds wrong, or nearly wrong, with a program."""

from collections.abc import Callable
from dataclasses import dataclass

from qhil.support.errors import InstrumentError, Location


class ProgramFault(InstrumentError):
    """The instrument would raise an error flag. When the check finds one, it becomes a refusal before the run.

    `location` is the user's step where the program's source map has it. Otherwise the check finds the step from
    `channel` and `time_ns`.
    """

    def __init__(
        self,
        cause: str,
        remedy: str = "",
        location: Location | None = None,
        channel: str | None = None,
        time_ns: int | None = None,
    ) -> None:
        super().__init__(cause, remedy, location)
        self.channel = channel
        self.time_ns = time_ns
        self.start_ns: int | None = None
        """A simulator that fails before it has handed over `START` gives that row's time here."""
        self.timed_from: Callable[[int], tuple[str, str]] | None = None
        """Given when its shot begins, this returns the cause and the remedy with their times counted from there."""


class UnderflowError(InstrumentError):
    """A running kernel submitted an event too late. Its batch gave no data, and may well pass if it is taken again."""


@dataclass(frozen=True)
class Slack:
    """This estimates, from assumed CPU costs, how far ahead of the clock an RTIO event was submitted."""

    slack_ns: int
    time_ns: int
    channel: str | None
    location: Location | None

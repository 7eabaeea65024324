"""A Cluster's program within a batch, and what can be wrong with one of its sequences."""

from qhil.artefacts.plan import Batch
from qhil.artefacts.qblox import ClusterProgram
from qhil.model.wiring import Cluster
from qhil.support.errors import InstrumentError


class SequenceError(Exception):
    """Something is wrong with one sequencer's upload. `line` is that of its program, or 0 for another `section`."""

    def __init__(self, cause: str, remedy: str = "", line: int = 0, section: str = "program") -> None:
        super().__init__(cause, remedy, line)
        self.cause = cause
        self.remedy = remedy
        self.line = line
        self.section = section


def program_for(batch: Batch, cluster: Cluster) -> ClusterProgram:
    program = batch.programs.get(cluster.name)
    if not isinstance(program, ClusterProgram):
        raise InstrumentError(f"batch {batch.index} has no program for {cluster.name}")
    return program

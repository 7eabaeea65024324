"""A bench as a Qiskit backend. This needs the extra `qiskit`."""

from qhil.runners.qiskit_backend.backend import Backend, Job

__all__ = ["Backend", "Job"]

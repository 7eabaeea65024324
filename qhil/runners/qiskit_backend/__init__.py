"""Runs the circuits of Qiskit on a bench, as a Qiskit backend."""

"""Lets Qiskit route and resynthesise a circuit. Only this folder of the compiler imports Qiskit."""

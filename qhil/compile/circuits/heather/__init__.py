"""Heather, the dialect of H-hat: its types' layouts in qubits, and its programs as OpenQASM."""

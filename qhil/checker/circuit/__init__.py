"""Holds a circuit's pulses to the circuit as it was parsed."""

"""The simulator's half of each card."""

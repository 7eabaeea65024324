"""Plays a circuit on transmons."""

"""Plays a circuit on trapped ions."""

"""Writes and reads the variables of a result file."""

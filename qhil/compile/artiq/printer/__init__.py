"""Prints a scheduled kernel as ARTIQ Python."""

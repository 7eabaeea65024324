"""Errors, files, signals and compilation to machine code. Nothing here knows of quantum control."""

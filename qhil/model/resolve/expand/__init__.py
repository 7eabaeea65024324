"""Writes out what an experiment says once for many: its calls of blocks, and its `for_each`."""

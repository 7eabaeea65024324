"""The steps that schedule the calls of a kernel."""

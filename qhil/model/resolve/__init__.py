"""Looks up every name in what the user wrote, which gives a scan."""

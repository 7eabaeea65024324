"""Executes a Cluster's programs from their text and settings."""

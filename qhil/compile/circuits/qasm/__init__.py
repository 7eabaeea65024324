"""Reads OpenQASM."""

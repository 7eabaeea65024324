"""The passes that take a structured Q1 program to a flat one."""

"""The timeline that was asked for, and its comparison with what was played."""

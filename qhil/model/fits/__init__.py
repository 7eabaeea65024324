"""The curves that can be fitted: the built-in models, and a lab's own functions."""

"""What the built-in models' compiled loops share. Importing it does not import numba: see `deferred_jit`."""

"""The built-in shapes. Each module here defines one, as `SHAPE`, and `registry` finds it."""

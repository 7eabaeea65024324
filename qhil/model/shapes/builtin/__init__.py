"""The built-in shapes. Each module here defines one, as `SHAPE`, and `lookup` finds it."""

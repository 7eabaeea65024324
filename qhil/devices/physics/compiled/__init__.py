"""What the built-in models' compiled loops share."""

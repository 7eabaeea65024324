"""The built-in fit models. Each module here is the model of its name, and holds it as `MODEL`."""

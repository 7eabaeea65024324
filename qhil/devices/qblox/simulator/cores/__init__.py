"""The compiled loops that execute a sequencer's instructions."""

"""Trapped ions with their motion, their light and their loss, which the models `ion` and `ion_chain` share."""

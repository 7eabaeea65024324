"""All that touches a lab's ARTIQ and its core device."""

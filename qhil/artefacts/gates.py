"""What the window of a counting input asks for. It is the `level` of the window's `OPEN` row.

A device model that gives pulses, such as photons, need not look. It adds their number to the real part of the reading,
and the instrument takes each for a rising edge and a falling one. A model that knows the line's level may instead add
the edges that are asked for to the imaginary part, and give each arrival time the imaginary part `ROSE` or `FELL`.

A `CLOSE` row with no `OPEN` before it asks for the line's level, and a reading of 0.5 or more means high.
"""

RISING, FALLING, BOTH = 1, 2, 3
ROSE, FELL = 1, -1

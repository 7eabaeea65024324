"""Limits on input, each far above real use. Past one, qhil refuses at once. `docs/reference/limits.md` lists them."""

MAX_FILE_BYTES = 4_000_000
MAX_NESTING = 60
MAX_NODES = 1_000_000
"""This counts the YAML values in one file, with every alias expanded."""

MAX_EXPRESSION_CHARACTERS = 1_000
MAX_NUMBER_BITS = 4_096
"""This bounds the numerator and the denominator of any exact number, typed or computed."""

MAX_AXES = 16
MAX_POINTS = 10_000_000
MAX_LOG_POINTS = 20_000
MAX_SHUFFLED_POINTS = 100_000
MAX_TABLE_POINTS = 1_000_000
"""This counts the points of one value that is not linear in the axes."""

MAX_SHOTS = 10**11
"""This counts points times shots."""

MAX_BATCHES = 200_000

MAX_STEPS_PLAYED = 2_000_000
"""This counts the steps in one shot, with every `repeat` written out."""

MAX_NESTED_UNTILS = 4
MAX_CALLED_STEPS = 100_000
"""This counts the steps that an experiment's calls write out. The body of a `repeat` counts once."""

MAX_CLIFFORDS = 1_000_000
"""This counts the gates of one `cliffords` step, over all its lengths and seeds."""

MAX_INCLUDED_FILES = 100

MAX_TARGETS = 256
MAX_TARGET_STEPS = 500_000
"""This counts the steps of a sequence times its targets. The body of a `repeat` counts once."""

MAX_KERNEL_CALLS = 2_000_000
"""This counts the rows of a kernel's table, over all the orders that its events take in a sweep."""

MAX_SHAPE_NS = 100_000
"""A lab's own shape is asked for no more samples than this, which is more than any instrument holds."""

MAX_SHOT_NS = 3_600 * 10**9

MAX_QUBITS = 256
"""This counts the qubits that a circuit may declare."""

MAX_SIMULATED_QUBITS = 16
"""This holds for one device model, which keeps their whole state vector."""

MAX_CIRCUIT_BITS = 1_024
MAX_CIRCUIT_STATEMENTS = 200_000
"""This counts the statements of a circuit, with its gate definitions and unrolled loops written out."""

MAX_MATRIX_QUBITS = 4
"""This counts the qubits of a gate that is given as a matrix, or raised to a fractional power."""

MAX_MODIFIED_QUBITS = 8
"""This counts the qubits of a gate with its controls. Its pulses double with each."""

MAX_TRANSPILED_QUBITS = 20
"""The check follows the whole state of a transpiled circuit."""

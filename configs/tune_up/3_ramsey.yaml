# Driven below the qubit and then above it, the fringes give its frequency to a kilohertz.
# Fringes have no sign, so it takes both sides to tell where the qubit is.
# The waits grow as squares, as fast fringes would look like slow ones at even steps.
qhil: 1
bench: bench.yaml
params:
  detuning: 1 MHz
  drive: q0.frequency - side * detuning
  tau: n**2 * 1 ns
sweep:
  side: {values: [1, -1]}
  n: {from: 0, to: 100, step: 1}
shots: 250
sequence:
  - wait: 200 us
  - pulse: {use: q0.x90, frequency: drive}
  - wait: tau
  - pulse: {use: q0.x90, frequency: drive}
  - measure: {use: q0.measurement, as: p1}
fit:
  fringes: {model: damped_cosine, x: tau, y: p1}
compute:
  correction: mean(side * fringes.frequency)
expect:
  # This holds only for a qubit that lies between the two drives.
  mean(fringes.frequency): {near: detuning, within: 10 kHz}
  correction: {near: 0 Hz, within: detuning / 2}
calibrate:
  q0.frequency: q0.frequency + correction

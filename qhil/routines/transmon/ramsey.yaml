# Finds each qubit's frequency to a few kilohertz, with its neighbours at rest.
# Fringes have no sign, so the drive is on one side of the qubit and then on the other. The waits grow as squares,
# since fast fringes would look like slow ones at even steps.
qhil: 1
for_each: {q: []}
take_turns: neighbours
params:
  relax: 400 us
  detuning: 1 MHz
  longest: 5 us
  points: 51
  tau: longest * (n / (points - 1)) ** 2
sweep:
  side: {values: [1, -1]}
  n: {from: 0, to: points - 1, step: 1}
shots: 60
sequence:
  - wait: relax
  - pulse: {use: q.x90, frequency: q.frequency - side * detuning}
  - wait: tau
  - pulse: {use: q.x90, frequency: q.frequency - side * detuning}
  - measure: {use: q.measurement, as: p1}
fit:
  fringes: {model: damped_cosine, x: tau, y: p1}
compute:
  correction: mean(side * fringes.frequency)
expect:
  # This holds only for a qubit that lies between the two drives.
  mean(fringes.frequency): {near: detuning, within: detuning / 40}
calibrate:
  q.frequency: q.frequency + correction

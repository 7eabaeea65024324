# Finds the rotation and the threshold that tell 0 from 1 in a single shot.
# The qubits go one at a time. Driven together, one that reads another's resonator would pass on that qubit's answers.
qhil: 1
for_each: {q: []}
take_turns: all
params: {relax: 400 us, least_fidelity: 0.9}
sweep:
  prepared: {values: [0, 1]}
shots: 2000
keep: shots
sequence:
  - wait: relax
  - pulse: {use: q.x180, amplitude: prepared * q.x180.amplitude}
  - measure: {use: q.measurement, as: m}
fit:
  states: {model: discriminator, x: prepared, y: m_i, y2: m_q}
expect:
  states.fidelity: {min: least_fidelity}
calibrate:
  q.measurement.rotation: states.rotation
  q.measurement.threshold: states.threshold

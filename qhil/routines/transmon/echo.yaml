# Measures how long each qubit keeps its phase, with slow noise undone by a half turn in the middle.
qhil: 1
for_each: {q: []}
take_turns: neighbours
params: {relax: 400 us, longest: 250 us, points: 26}
sweep:
  tau: {from: 0, to: longest, points: points}
shots: 1000
sequence:
  - wait: relax
  - pulse: q.x90
  - wait: tau / 2
  - pulse: {use: q.x180, phase: 90 deg}
  - wait: tau / 2
  - pulse: q.x90
  - measure: {use: q.measurement, as: p1}
fit:
  fall: {model: exponential, x: tau, y: p1}
calibrate:
  q.t2: fall.decay

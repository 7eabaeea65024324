# Measures how long each qubit stays in 1.
qhil: 1
for_each: {q: []}
params: {relax: 400 us, longest: 250 us, points: 26}
sweep:
  tau: {from: 0, to: longest, points: points}
shots: 600
sequence:
  - wait: relax
  - pulse: q.x180
  - wait: tau
  - measure: {use: q.measurement, as: p1}
fit:
  fall: {model: exponential, x: tau, y: p1}
expect:
  # A qubit that lives longer has not come to rest when the next shot begins.
  fall.decay: {max: relax / 4}
calibrate:
  q.t1: fall.decay

# Measures the error per Clifford by randomised benchmarking, and holds it to the limit that T1 and T2 set.
qhil: 1
for_each: {q: []}
take_turns: neighbours
params:
  relax: 400 us
  longest: 400
  lengths: 4
  seeds: 4
  most_over_limit: 1.6
  length: 1 + round((longest - 1) * (n / (lengths - 1)) ** 2)
  # The 24 Cliffords have 44 pulses between them.
  limit: 44 / 24 * q.x180.duration * (1 / q.t1 + 2 / q.t2) / 6
  # Half of the sequences end in 1, so the mean of p1 is what a mixed qubit reads as, however the readout errs.
  ends_in_1: 1 - seed % 2
sweep:
  seed: {from: 1, to: seeds + seeds % 2, step: 1}
  n: {from: 0, to: lengths - 1, step: 1}
shots: 200
sequence:
  - wait: relax
  - cliffords: {x90: q.x90, x180: q.x180, length: length, seed: seed}
  - pulse: {use: q.x180, amplitude: ends_in_1 * q.x180.amplitude}
  - measure: {use: q.measurement, as: p1}
fit:
  survival: {model: rb, x: length, y: 0.5 + (2 * ends_in_1 - 1) * (p1 - mean(p1)), pool: seed, fixed: {offset: 0.5}}
compute:
  over_limit: survival.error / limit
expect:
  over_limit: {max: most_over_limit}

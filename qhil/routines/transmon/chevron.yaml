# Finds the flux pulse that takes a pair from 11 to 02 and back, which is a CZ gate.
qhil: 1
for_each: {pair: []}
take_turns: neighbours
params: {relax: 400 us, span: 0.22, levels: 61, shortest: 20 ns, step: 8 ns, lengths: 9}
sweep:
  level: {from: (1 - span) * pair.pulse.amplitude, to: (1 + span) * pair.pulse.amplitude, points: levels}
  length: {from: shortest, to: shortest + (lengths - 1) * step, step: step}
shots: 20
sequence:
  - wait: relax
  - parallel: [pulse: pair.low.x180, pulse: pair.high.x180]
  - pulse: {use: pair.pulse, amplitude: level, duration: length}
  - measure: {use: pair.low.measurement, as: p1}
fit:
  swap: {model: chevron, x: level, x2: length, y: 1 - p1}
calibrate:
  pair.pulse.amplitude: swap.center
  pair.pulse.duration: swap.duration

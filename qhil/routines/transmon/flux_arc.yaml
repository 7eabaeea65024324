# Follows each qubit's line over the top of its arc, and parks it at the sweet spot.
qhil: 1
for_each: {q: []}
params:
  relax: 400 us
  ring_down: 2 us
  reach: 0.04
  biases: 7
  below: 40 MHz
  above: 16 MHz
  points: 41
  length: 100 ns
sweep:
  bias: {from: q.bias - reach, to: q.bias + reach, points: biases}
  f: {from: q.frequency - below, to: q.frequency + above, points: points}
shots: 40
channels:
  q.flux: {offset: bias}
sequence:
  - wait: relax
  - measure: {use: q.measurement, as: rest}
  - wait: ring_down
  - pulse:
      channel: q.drive
      frequency: f
      duration: length
      amplitude: q.x180.amplitude * q.x180.duration / (2 * length)
  - measure: {use: q.measurement, as: m}
fit:
  line: {model: rabi_line, x: f, y: sqrt((m_i - rest_i) ** 2 + (m_q - rest_q) ** 2), fixed: {duration: length}}
  arc: {model: flux_arc, x: bias, y: line.center}
expect:
  arc.sweet_spot: {near: q.bias, within: reach}
calibrate:
  q.bias: arc.sweet_spot
  q.frequency: arc.maximum

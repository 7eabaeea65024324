# Finds each sweet spot roughly, before the qubit itself is known.
# A qubit pushes the resonator above it furthest where it is nearest. Run `resonator` again afterwards.
qhil: 1
for_each: {q: []}
params: {span: 5 MHz, points: 31, reach: 0.35, biases: 9}
sweep:
  bias: {from: -reach, to: reach, points: biases}
  f: {from: q.measurement.frequency - span, to: q.measurement.frequency + span, points: points}
shots: 50
channels:
  q.flux: {offset: bias}
sequence:
  - wait: 10 us
  - measure: {use: q.measurement, frequency: f, as: m}
fit:
  line: {model: resonator, x: f, y: m_i, y2: m_q}
  arc: {model: flux_arc, x: bias, y: line.center}
calibrate:
  q.bias: arc.sweet_spot

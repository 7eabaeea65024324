# Finds each readout resonator, with its qubit at rest.
qhil: 1
for_each: {q: []}
params: {span: 16 MHz, points: 129}
sweep:
  f: {from: q.measurement.frequency - span, to: q.measurement.frequency + span, points: points}
shots: 30
sequence:
  - wait: 10 us
  - measure: {use: q.measurement, frequency: f, as: m}
fit:
  line: {model: resonator, x: f, y: m_i, y2: m_q}
calibrate:
  q.measurement.frequency: line.center

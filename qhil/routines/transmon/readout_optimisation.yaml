# Finds the readout frequency at which the answers of 0 and 1 lie furthest apart. Run `discrimination` afterwards.
qhil: 1
for_each: {q: []}
params: {relax: 400 us, span: 3 MHz, points: 31}
sweep:
  f: {from: q.measurement.frequency - span, to: q.measurement.frequency + span, points: points}
shots: 200
sequence:
  - wait: relax
  - measure: {use: q.measurement, frequency: f, as: zero}
  - wait: relax
  - pulse: q.x180
  - measure: {use: q.measurement, frequency: f, as: one}
compute:
  apart: sqrt((one_i - zero_i) ** 2 + (one_q - zero_q) ** 2)
  best: max(f * (apart == max(apart)))
expect:
  best: {near: q.measurement.frequency, within: 0.9 * span}
  # Noise alone would be about as large everywhere.
  mean(apart * (abs(f - best) < span / 4)) / mean(abs(f - best) < span / 4) / max(apart): {min: 0.7}
calibrate:
  q.measurement.frequency: best

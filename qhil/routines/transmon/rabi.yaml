# Finds the amplitude of a half turn. It needs no threshold.
qhil: 1
for_each: {q: []}
params: {relax: 400 us, ring_down: 2 us, highest: 0.9, points: 46}
sweep:
  level: {from: 0, to: highest, points: points}
shots: 150
sequence:
  - wait: relax
  - measure: {use: q.measurement, as: rest}
  - wait: ring_down
  - pulse: {use: q.x180, amplitude: level}
  - measure: {use: q.measurement, as: m}
fit:
  rabi: {model: cosine, x: level, y: sqrt((m_i - rest_i) ** 2 + (m_q - rest_q) ** 2)}
expect:
  # The curve must begin at a trough, and reach the half turn.
  rabi.phase: {near: 180 deg, within: 20 deg}
  rabi.period / 2: {max: highest}
calibrate:
  q.x180.amplitude: rabi.period / 2

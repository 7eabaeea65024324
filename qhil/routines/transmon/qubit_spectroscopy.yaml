# Finds each qubit's line, with a weak square pulse of about half a turn.
# It needs no threshold: the answer moves away from that of the qubit at rest, in proportion to its excitation.
qhil: 1
for_each: {q: []}
params: {relax: 400 us, ring_down: 2 us, span: 50 MHz, points: 101, length: 100 ns}
sweep:
  f: {from: q.frequency - span, to: q.frequency + span, points: points}
shots: 60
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
calibrate:
  q.frequency: line.center

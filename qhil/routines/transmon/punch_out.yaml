# Finds the strongest readout tone that does not yet pull the resonator away from its qubit.
# A resonator that stays put under a strong tone has no living qubit. The tones of one line add up, so five can
# reach 0.2 each.
qhil: 1
for_each: {q: []}
params: {span: 8 MHz, points: 41, weakest: 0.02, strongest: 0.18, levels: 7, least_shift: 0.5 MHz}
sweep:
  level: {from: weakest, to: strongest, points: levels, scale: log}
  f: {from: q.measurement.frequency - span, to: q.measurement.frequency + span, points: points}
shots: 30
sequence:
  - wait: 10 us
  - measure: {use: q.measurement, frequency: f, amplitude: level, as: m}
fit:
  line: {model: resonator, x: f, y: m_i, y2: m_q}
compute:
  at_weakest: max(line.center * (level == min(level)))
  moved: abs(line.center - at_weakest)
expect:
  max(moved): {min: least_shift}
calibrate:
  q.measurement.amplitude: max(level * (moved < 0.08 * max(moved)))

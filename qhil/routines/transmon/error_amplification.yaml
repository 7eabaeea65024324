# Refines the amplitude of a half turn, by playing many whole turns.
qhil: 1
for_each: {q: []}
take_turns: neighbours
params: {relax: 400 us, turns: 8, points: 21}
sweep:
  change: {from: -0.6 / turns, to: 0.6 / turns, points: points}
shots: 150
sequence:
  - wait: relax
  - repeat:
      times: 2 * turns
      do:
        - pulse: {use: q.x180, amplitude: (1 + change) * q.x180.amplitude}
  - measure: {use: q.measurement, as: p1}
fit:
  stays: {model: cosine, x: change, y: 1 - p1}
compute:
  best: -stays.period * stays.phase / 360 deg
expect:
  # At the right crest, a change of 1 / turns adds just one turn.
  stays.period * turns: {near: 1, within: 0.1}
  best * turns: {near: 0, within: 0.35}
calibrate:
  q.x180.amplitude: (1 + best) * q.x180.amplitude

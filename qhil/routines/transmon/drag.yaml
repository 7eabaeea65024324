# Finds the `beta` at which a half turn and its reverse leave no phase error.
qhil: 1
for_each: {q: []}
take_turns: neighbours
params: {relax: 400 us, span: 0.1, points: 21, pairs: 8}
sweep:
  change: {from: -span, to: span, points: points}
shots: 150
sequence:
  - wait: relax
  - repeat:
      times: pairs
      do:
        - pulse: {use: q.x180, beta: q.x180.beta + change}
        - pulse: {use: q.x180, beta: q.x180.beta + change, phase: 180 deg}
  - measure: {use: q.measurement, as: p1}
fit:
  stays: {model: cosine, x: change, y: 1 - p1}
compute:
  best: -stays.period * stays.phase / 360 deg
expect:
  # Half a period away, the next crest would be as near.
  best / stays.period: {near: 0, within: 0.35}
calibrate:
  q.x180.beta: q.x180.beta + best

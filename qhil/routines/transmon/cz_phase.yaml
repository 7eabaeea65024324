# Finds the Z rotation that a CZ pulse leaves on each qubit, and checks the phase that one gives the other.
qhil: 1
for_each: {pair: []}
take_turns: neighbours
params: {relax: 400 us, tolerance: 20 deg}
blocks:
  fringe:
    params: [probed, other, excited, result]
    do:
      - wait: relax
      - pulse: {use: other.x180, amplitude: excited * other.x180.amplitude}
      - pulse: probed.x90
      - pulse: pair.pulse
      - pulse: {use: probed.x90, phase: phi}
      - measure: {use: probed.measurement, as: result}
sweep:
  phi: {from: 0 deg, to: 330 deg, points: 12}
shots: 200
sequence:
  - call: {block: fringe, with: {probed: pair.low, other: pair.high, excited: 0, result: p_low}}
  - call: {block: fringe, with: {probed: pair.high, other: pair.low, excited: 0, result: p_high}}
  - call: {block: fringe, with: {probed: pair.high, other: pair.low, excited: 1, result: p_both}}
fit:
  low: {model: cosine, x: phi, y: p_low, fixed: {frequency: 1 / 360 deg}}
  high: {model: cosine, x: phi, y: p_high, fixed: {frequency: 1 / 360 deg}}
  both: {model: cosine, x: phi, y: p_both, fixed: {frequency: 1 / 360 deg}}
compute:
  conditional: both.phase - high.phase
expect:
  conditional: {near: 180 deg, within: tolerance}
  # What stays behind in 02 is missing from the fringe.
  both.amplitude / high.amplitude: {min: 0.8}
calibrate:
  pair.rz0: low.phase
  pair.rz1: high.phase

# A short scan about where the line was last seen. follow_line.yaml runs it between its batches.
qhil: 1
bench: ../benches/drifting_ion.yaml
include: [ion_blocks.yaml]
sweep:
  delta: {from: -40 kHz, to: 40 kHz, points: 33}
shots: 50
sequence:
  - call: prepare
  - pulse: {channel: probe, duration: 50 us, amplitude: 0.08, frequency: ion.carrier + delta}
  - call: detect
derive:
  dark: counts < ion.threshold
fit:
  line: {model: rabi_line, x: delta, y: dark}
expect:
  line.center: {near: 0 kHz, within: 15 kHz}
calibrate:
  ion.carrier: ion.carrier + line.center

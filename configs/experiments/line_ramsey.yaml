# A Ramsey fringe in which every shot has the same phase of the mains. The ion is cooled while the shot waits.
qhil: 1
bench: ../benches/ion_mains.yaml
include: [ion_blocks.yaml]
params: {after_edge: 1 ms}
sweep:
  tau: {from: 0 us, to: 600 us, points: 21}
shots: 40
sequence:
  - wait_for: {channel: mains, edge: rising, timeout: 25 ms, during: [cool, repump]}
  - wait: after_edge
  - pulse: {channel: pump, duration: 20 us}
  - pulse: {channel: probe, frequency: ion.carrier, amplitude: 0.5, duration: 4 us}
  - wait: tau
  - pulse: {channel: probe, frequency: ion.carrier, amplitude: 0.5, duration: 4 us}
  - call: detect
derive:
  dark: counts < ion.threshold
fit:
  fringe: {model: cosine, x: tau, y: dark}
expect:
  fringe.frequency: {near: 3 kHz, within: 150 Hz}

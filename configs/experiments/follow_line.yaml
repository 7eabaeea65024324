# Half an hour of pi pulses on a line that drifts by about its Rabi rate. Without `between_batches` they miss it.
qhil: 1
bench: ../benches/drifting_ion.yaml
include: [ion_blocks.yaml]
sweep:
  round: {repeats: 7, every: 5 min}
shots: 200
between_batches:
  - {run: find_line.yaml, every: 10 min}
sequence:
  - call: prepare
  - pulse: {channel: probe, duration: 50 us, amplitude: 0.08, frequency: ion.carrier}
  - call: detect
derive:
  dark: counts < ion.threshold
expect:
  dark: {min: 0.9}

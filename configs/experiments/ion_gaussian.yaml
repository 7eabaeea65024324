# Rabi flopping with a Gaussian pulse from an Urukul's RAM, under beams from a SUServo.
qhil: 1
bench: ../benches/servo_trap.yaml
sweep:
  size: {from: 0, to: 1, points: 21}
shots: 50
channels:
  shim_x: {offset: 0.2 V}
sequence:
  - pulse: {channel: pump, duration: 20 us}
  - pulse: {channel: probe, shape: gaussian, duration: 20 us, amplitude: size}
  - parallel:
      - pulse: {channel: cool, duration: 200 us}
      - pulse: {channel: sidebands, duration: 200 us}
      - pulse: {channel: chopper, duration: 200 us}
      - count: {channel: pmt, duration: 200 us, as: photons}
fit:
  rabi: {model: cosine, x: size, y: photons}
expect:
  rabi.period: {near: 0.669, within: 0.03}  # The Gaussian has the area of a square pulse of 11.96 us.

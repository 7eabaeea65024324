# Finds the pi time from the carrier's Rabi flopping, and the Doppler-cooled mode's quanta from how that fades.
qhil: 1
include: [_ion_blocks.yaml]
for_each: {ion: [ion0]}
params:
  longest: 12
  points: 61
  decay: 1 s  # Any other damping then counts as heat, which errs towards more cooling pulses.
sweep:
  length: {from: 0 us, to: longest * ion.pi_time, points: points}
shots: 100
sequence:
  - call: {block: prepare, with: {one: ion}}
  - call: {block: drive, with: {one: ion, length: length}}
  - call: {block: detect, with: {one: ion, result: counts}}
derive:
  flipped: (counts >= ion.threshold) == ion.bright_state
fit:
  flop: {model: thermal_rabi, x: length, y: flipped, fixed: {lamb_dicke: ion.mode.lamb_dicke, decay: decay}}
expect:
  flop.amplitude: {min: 0.85}  # It is less off resonance, or if pumping or detection is poor.
  flop.nbar: {min: 0, max: 50}
calibrate:
  ion.pi_time: 1 / (2 * flop.rabi_rate)
  ion.mode.doppler_nbar: flop.nbar

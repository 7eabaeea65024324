# Cools a mode on its red sideband, and measures its mean number of quanta from the ratio of the two sidebands.
# That ratio misses a few hot shots. So each shot also tests that Doppler cooling is as good as the pulses assume.
qhil: 1
include: [_ion_blocks.yaml]
for_each: {ion: [ion0]}
take_turns: all
params:
  most_nbar: 0.07  # With these shots, that is three standard errors below 0.1.
  spread: ion.mode.lamb_dicke**2 * ion.mode.doppler_nbar
sweep:
  length: {from: 0.4 * ion.mode.pi_time, to: 1.4 * ion.mode.pi_time, points: 6}
shots: 250
sequence:
  - call: {block: prepare, with: {one: ion}}
  - call:
      block: drive
      with: {one: ion, detuning: ion.mode.blue, length: ion.mode.pi_time / (pi * sqrt(1 + ion.mode.doppler_nbar))}
  - call: {block: detect, with: {one: ion, result: doppler_counts}}
  - call: {block: cool, with: {one: ion}}
  - call: {block: drive, with: {one: ion, detuning: ion.mode.red, length: length}}
  - call: {block: detect, with: {one: ion, result: red_counts}}
  - call: {block: cool, with: {one: ion}}
  - call: {block: drive, with: {one: ion, detuning: ion.mode.blue, length: length}}
  - call: {block: detect, with: {one: ion, result: blue_counts}}
derive:
  doppler: (doppler_counts >= ion.threshold) == ion.bright_state
  red: (red_counts >= ion.threshold) == ion.bright_state
  blue: (blue_counts >= ion.threshold) == ion.bright_state
compute:
  nbar: mean(red) / (mean(blue) - mean(red))
  # This is the Doppler-cooled mode's n + 1, over the calibration's. It inverts the start of a thermal flop.
  warmth: -3 * log(1 - mean(doppler) / 0.75) * (1 + spread)**2
expect:
  nbar: {min: 0, max: most_nbar}
  max(blue): {min: 0.8}  # A red sideband that is merely missed looks cold too, but then the blue one stays weak.
  warmth: {max: 1.3}
  spread * warmth: {max: 0.25}  # Above this, the hottest shots hardly couple to the first sideband.
calibrate:
  ion.mode.nbar: nbar

# Measures a mode's heating rate, by the ratio of its sidebands at several delays after sideband cooling.
qhil: 1
include: [_ion_blocks.yaml]
for_each: {ion: [ion0]}
take_turns: all
params: {longest: 10 ms, length: 0.8 * ion.mode.pi_time}
sweep:
  delay: {from: 0 ms, to: longest, points: 5}
shots: 300
sequence:
  - call: {block: cool, with: {one: ion}}
  - wait: delay
  - call: {block: drive, with: {one: ion, detuning: ion.mode.red, length: length}}
  - call: {block: detect, with: {one: ion, result: red_counts}}
  - call: {block: cool, with: {one: ion}}
  - wait: delay
  - call: {block: drive, with: {one: ion, detuning: ion.mode.blue, length: length}}
  - call: {block: detect, with: {one: ion, result: blue_counts}}
derive:
  red: (red_counts >= ion.threshold) == ion.bright_state
  blue: (blue_counts >= ion.threshold) == ion.bright_state
compute:
  nbar: red / (blue - red)
fit:
  rise: {model: linear, x: delay, y: nbar}
expect:
  nbar: {min: 0, max: 2}  # Above this, the two sidebands are too nearly equal.
  rise.slope * longest: {min: 0.1}  # Below this, the delays are too short.
calibrate:
  ion.mode.heating: rise.slope

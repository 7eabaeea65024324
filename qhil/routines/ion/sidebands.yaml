# Finds a mode's red and blue sidebands after Doppler cooling, as the drive's light shifts them.
qhil: 1
include: [_ion_blocks.yaml]
for_each: {ion: [ion0]}
take_turns: all  # Ions that drive one mode together disturb one another.
params:
  span: 200 kHz
  points: 51
  most_asymmetry: 15 kHz
  length: 0.7 * ion.mode.pi_time / sqrt(1 + ion.mode.doppler_nbar)
sweep:
  outward: {from: -span, to: span, points: points}
shots: 120
sequence:
  - call: {block: prepare, with: {one: ion}}
  - call: {block: drive, with: {one: ion, detuning: ion.mode.red - outward, length: length}}
  - call: {block: detect, with: {one: ion, result: red_counts}}
  - call: {block: prepare, with: {one: ion}}
  - call: {block: drive, with: {one: ion, detuning: ion.mode.blue + outward, length: length}}
  - call: {block: detect, with: {one: ion, result: blue_counts}}
derive:
  red: (red_counts >= ion.threshold) == ion.bright_state
  blue: (blue_counts >= ion.threshold) == ion.bright_state
fit:
  red_line: {model: rabi_line, x: outward, y: red, fixed: {duration: length}}
  blue_line: {model: rabi_line, x: outward, y: blue, fixed: {duration: length}}
compute:
  red_detuning: ion.mode.red - red_line.center
  blue_detuning: ion.mode.blue + blue_line.center
expect:
  red_detuning + blue_detuning: {near: 0 Hz, within: most_asymmetry}
  max(blue): {min: 0.25}  # Weaker lines are of another mode, or of a higher order.
calibrate:
  ion.mode.red: red_detuning
  ion.mode.blue: blue_detuning

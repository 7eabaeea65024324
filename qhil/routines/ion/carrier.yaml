# Finds the carrier's frequency.
# The sweep goes `reach` Rabi frequencies to each side. With `slowing`, the pulse is weaker and longer, and the line narrower.
qhil: 1
include: [_ion_blocks.yaml]
for_each: {ion: [ion0]}
params: {reach: 5, slowing: 1, points: 51}
sweep:
  detuning: {from: -reach / (2 * ion.pi_time * slowing), to: reach / (2 * ion.pi_time * slowing), points: points}
shots: 60
sequence:
  - call: {block: prepare, with: {one: ion}}
  - call: {block: drive, with: {one: ion, detuning: detuning, length: ion.pi_time, slowing: slowing}}
  - call: {block: detect, with: {one: ion, result: counts}}
derive:
  flipped: (counts >= ion.threshold) == ion.bright_state
fit:
  line: {model: rabi_line, x: detuning, y: flipped}
expect:
  max(flipped): {min: 0.5}  # A sideband would not reach this.
  mean(flipped): {max: 0.5}  # A dip means that `bright_state` is wrong.
calibrate:
  ion.frequency: ion.frequency + line.center

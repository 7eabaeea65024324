# Finds a mode's own frequency from a narrow blue sideband, after sideband cooling. An MS gate needs it.
qhil: 1
include: [_ion_blocks.yaml]
for_each: {ion: [ion0]}
take_turns: all
params:
  reach: 4
  slowing: 2
  points: 33
  rabi_rate: 1 / (2 * ion.pi_time)
  # The carrier's light shift puts a sideband where its detuning and the Rabi rate add up in squares to the mode.
  expected: sqrt(ion.mode.blue**2 + rabi_rate**2 - (rabi_rate / slowing)**2)
sweep:
  offset: {from: -reach / (2 * ion.mode.pi_time * slowing), to: reach / (2 * ion.mode.pi_time * slowing), points: points}
shots: 30
sequence:
  - call: {block: cool, with: {one: ion}}
  - call: {block: drive, with: {one: ion, detuning: expected + offset, length: ion.mode.pi_time, slowing: slowing}}
  - call: {block: detect, with: {one: ion, result: counts}}
derive:
  blue: (counts >= ion.threshold) == ion.bright_state
fit:
  line: {model: rabi_line, x: offset, y: blue}
expect:
  max(blue): {min: 0.7}
calibrate:
  ion.mode.frequency: sqrt((expected + line.center)**2 + (rabi_rate / slowing)**2)

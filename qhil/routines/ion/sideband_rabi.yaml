# Finds the Lamb-Dicke parameter from the blue sideband's Rabi flopping, after sideband cooling.
qhil: 1
include: [_ion_blocks.yaml]
for_each: {ion: [ion0]}
take_turns: all
params: {longest: 5, points: 26}
sweep:
  length: {from: 0 us, to: longest * ion.mode.pi_time, points: points}
shots: 40
sequence:
  - call: {block: cool, with: {one: ion}}
  - call: {block: drive, with: {one: ion, detuning: ion.mode.blue, length: length}}
  - call: {block: detect, with: {one: ion, result: counts}}
derive:
  blue: (counts >= ion.threshold) == ion.bright_state
fit:
  flop: {model: damped_cosine, x: length, y: blue}
expect:
  flop.amplitude: {min: 0.35}  # It is less if the mode is warm, or the sideband is missed.
calibrate:
  ion.mode.lamb_dicke: 2 * flop.frequency * ion.pi_time

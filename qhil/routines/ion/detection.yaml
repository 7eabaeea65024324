# Finds the count that tells a bright ion from a dark one.
# A pulse is swept across the carrier, which gives shots of both kinds before anything else is known.
qhil: 1
include: [_ion_blocks.yaml]
for_each: {ion: [ion0]}
params: {reach: 2.5, most_overlap: 0.01}
sweep:
  detuning: {from: -reach / (2 * ion.pi_time), to: reach / (2 * ion.pi_time), points: 21}
shots: 100
keep: shots
sequence:
  - call: {block: prepare, with: {one: ion}}
  - call: {block: drive, with: {one: ion, detuning: detuning, length: ion.pi_time}}
  - call: {block: detect, with: {one: ion, result: counts}}
fit:
  histogram: {model: poisson_mixture, x: detuning, y: counts}
expect:
  histogram.overlap: {max: most_overlap}
  histogram.bright_share: {min: 0.03, max: 0.97}
calibrate:
  ion.threshold: histogram.threshold

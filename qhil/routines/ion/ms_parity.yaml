# Plays a Mølmer-Sørensen gate on a cooled pair, and finds its Bell state's fidelity from populations and parity.
qhil: 1
include: [_ion_blocks.yaml]
for_each:
  pair: [{first: ion0, second: ion1}]
take_turns: all
params: {least_fidelity: 0.9, retuning: 6 us}
blocks:
  # The motion goes once round in the gate's time. Each tone alone would be a pi pulse on its sideband.
  tones:
    params: {one: null, detuning: pair.first.mode.frequency + 1 / pair.gate_time}
    do:
      - parallel:
          - pulse:
              channel: one.drive
              frequency: one.frequency + detuning
              amplitude: one.amplitude * one.mode.pi_time / pair.gate_time
              duration: pair.gate_time
          - pulse:
              channel: one.second_drive
              frequency: one.frequency - detuning
              amplitude: one.amplitude * one.mode.pi_time / pair.gate_time
              duration: pair.gate_time
  entangle:
    do:
      - call: {block: cool, with: {one: pair.first}}
      - pulse: pair.second.pumping
      - parallel:
          - call: {block: tones, with: {one: pair.first}}
          - call: {block: tones, with: {one: pair.second}}
      - wait: retuning
sweep:
  phase: {from: 0 deg, to: 337.5 deg, points: 16}
shots: 60
sequence:
  - call: entangle
  - parallel:
      - call: {block: detect, with: {one: pair.first, result: first_counts}}
      - call: {block: detect, with: {one: pair.second, result: second_counts}}
  - call: entangle
  - parallel:
      - call: {block: drive, with: {one: pair.first, length: pair.first.pi_time / 2, angle: phase}}
      - call: {block: drive, with: {one: pair.second, length: pair.second.pi_time / 2, angle: phase}}
  - parallel:
      - call: {block: detect, with: {one: pair.first, result: first_turned}}
      - call: {block: detect, with: {one: pair.second, result: second_turned}}
derive:
  alike: (first_counts >= pair.first.threshold) == (second_counts >= pair.second.threshold)
  parity: 2 * ((first_turned >= pair.first.threshold) == (second_turned >= pair.second.threshold)) - 1
fit:
  fringe: {model: cosine, x: phase, y: parity, fixed: {frequency: 1 / 180 deg}}
compute:
  fidelity: (mean(alike) + fringe.amplitude) / 2
expect:
  fidelity: {min: least_fidelity}
calibrate:
  pair.bell_fidelity: fidelity

# Takes an ion from its design values to the ground state of one mode:
#   qhil tune configs/trap/tune.yaml --allow-simulated
qhil: 1
bench: bench.yaml
targets:
  ions: [ion0]
steps:
  - {run: ion/detection, retry: [{reach: 6, shots: 300}]}
  - {run: ion/carrier, retry: [{reach: 9, points: 121}]}
  - {run: ion/rabi, retry: [{longest: 20, points: 101, shots: 200}]}
  - {run: ion/carrier, name: fine_carrier, set: {slowing: 16}, retry: [{reach: 9, points: 121}]}
  - {run: ion/sidebands, retry: [{span: 400 kHz, points: 121}]}
  - {run: ion/sideband_rabi, retry: [{shots: 120}]}
  # The quanta that a flop shows depend on the Lamb-Dicke parameter, which is known now.
  - {run: ion/rabi, name: doppler, set: {shots: 300}, retry: [{longest: 20, points: 101}]}
  - {run: ion/cooling, retry: [{shots: 1000}]}
  - {run: ion/heating, retry: [{longest: 50 ms}, {longest: 2 ms}]}
